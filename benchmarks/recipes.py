"""Every recipe from a built folder, against the stock masking collator, on one core.

    python -m benchmarks.recipes CORPUS.jsonl DIALOGUES.jsonl [--rounds 3]

The speed is tokens in rows over the CPU time of `build`. The collator runs after each.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from transformers import AutoTokenizer, DataCollatorForLanguageModeling

from benchmarks.peers import write_terms
from corpusforge import build, load
from corpusforge.recipes.files import bundled_recipes, load_recipe

RECIPES = [name for name in bundled_recipes() if name != "corpus"]  # those with rows


def stock_collator_speed(folder: Path) -> float:
    data = load(folder)
    rows = [{"input_ids": data[index]["input_ids"].tolist()} for index in range(1024)]
    collate = DataCollatorForLanguageModeling(AutoTokenizer.from_pretrained(data.recipe.tokenizer))
    started = time.process_time()
    for first in range(0, len(rows), 64):
        collate(rows[first : first + 64])
    return sum(len(row["input_ids"]) for row in rows) / (time.process_time() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("dialogues", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="RECIPE")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        terms = f"terms:{write_terms(options.corpus, scratch / 'terms.txt')}"
        dialogues = scratch / "dialogues.jsonl"
        # Collections of dialogues are small, and fixed costs would hide the speed.
        repeats = -(-options.corpus.stat().st_size // options.dialogues.stat().st_size)
        dialogues.write_bytes(options.dialogues.read_bytes() * repeats)
        build("bert", options.corpus, scratch / "stock", settings={"text.max_unknown": 1})
        print("| Recipe | M tokens/s | Range | Over the stock collator | Bytes a token |")
        print("|---|--:|--:|--:|--:|")
        for recipe in options.only or RECIPES:
            units = load_recipe(recipe).text.entities
            settings = {"text.phrases": terms, "text.entities": terms} if units else {}
            text = dialogues if recipe == "ernie-dialogue" else options.corpus
            build(recipe, text, scratch / "first", settings=settings, overwrite=True)
            speeds, stocks = [], []
            for seed in range(1 + options.rounds):  # the first loads the kernels
                started = time.process_time()
                manifest = build(recipe, scratch / "first", scratch / "again", seed=seed, workers=1)
                tokens = sum(shard.tokens for shard in manifest.shards)
                speeds.append(tokens / (time.process_time() - started) / 1e6)
                shutil.rmtree(scratch / "again")
                stocks.append(stock_collator_speed(scratch / "stock"))
            speed, spread = median(speeds[1:]), f"{min(speeds[1:]):.0f}–{max(speeds[1:]):.0f}"
            stock = median(stocks[1:])
            size = sum(shard.size for shard in manifest.shards) / tokens
            print(
                f"| {recipe} | {speed:.0f} | {spread} | {speed * 1e6 / stock:.0f}× | {size:.2f} |"
            )


if __name__ == "__main__":
    main()
