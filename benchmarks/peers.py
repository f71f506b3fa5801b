"""Whole builds against other tools, in one run.

    pip install -e ".[peers]"
    python -m benchmarks.peers ENGLISH.jsonl [--code CODE.jsonl] [--chinese ZH.jsonl] [--rounds 3]

The corpora are unpacked JSON Lines with a field "text". The race is from a file to tokens on disk,
against gigatoken's own file route. With --recipes, older recipes meet their usual tools instead.
"""

import argparse
import gzip
import json
import re
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean, median

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.timing import Result, gigatoken_files, ours, take_turns, theirs
from corpusforge.recipes.files import load_recipe
from corpusforge.text.tokenizer_files import tokenizer_file

FAST_PEERS = {
    "bert": ["tokenizers_1", "tokie", "nanotoken"],
    "roberta": ["tokenizers_1", "tokie", "gigatoken"],
    "gpt2": ["tokenizers_1", "tokie", "gigatoken"],
    "albert": ["tokenizers_1", "tokie"],
}
ROUTES = {"bert": ["datasets", "datatrove"]}
TERMS = 100_000
FILE_RECIPES = "llama", "corpus"
PEER = "gigatoken"
Runs = dict[tuple[str, str], Callable[[], Result]]


def write_terms(corpus: Path, path: Path) -> Path:
    """The corpus's commonest runs of capitalised words and pairs of long words: many matches."""
    counts: Counter[str] = Counter()
    with corpus.open("rb") as lines:
        for line in lines.readlines(30_000_000):
            pattern = r"[A-Z]\w+(?: [A-Z]\w+)+|[a-z]{5,} [a-z]{5,}"
            counts.update(re.findall(pattern, json.loads(line)["text"]))
    path.write_text("\n".join(term for term, _ in counts.most_common(TERMS)), "utf-8")
    return path


def compare(recipe: str, corpus: Path, tools: list[str]) -> Runs:
    tokenizer = tokenizer_file(load_recipe(recipe).tokenizer)
    peers = {(recipe, tool): partial(theirs, tool, corpus, tokenizer) for tool in tools}
    return {(recipe, "corpusforge"): partial(ours, recipe, corpus), **peers}


def plan_runs(options: argparse.Namespace, scratch: Path) -> Runs:
    english, runs = options.english, {}
    for recipe, fast in FAST_PEERS.items():
        slow = [] if options.fast_peers_only else [*ROUTES.get(recipe, []), "tokenizers_0"]
        runs |= compare(recipe, english, slow + fast)
    terms = f"terms:{write_terms(english, scratch / 'terms.txt')}"
    one_list = {
        "text.entities": terms,
        "text.phrases": None,
        "select.shares": {"entity": 0.4, "word": 0.6},
    }
    runs["ernie", "corpusforge"] = partial(ours, "ernie", english, one_list)
    runs["ernie", "our bert"] = runs["bert", "corpusforge"]
    if options.chinese:
        runs |= compare("bert-wwm-zh", options.chinese, ["jieba_and_tokenizers_0"])
    return {
        key: run for key, run in runs.items() if not options.recipes or key[0] in options.recipes
    }


def write_forms(english: Path, scratch: Path) -> dict[str, Path]:
    """Return the same text as JSON Lines, gzip, zstd and Parquet, each at its usual level."""
    data = english.read_bytes()
    names = {"gzip": "a.jsonl.gz", "zstd": "a.jsonl.zst", "Parquet": "a.parquet"}
    forms = {form: scratch / name for form, name in names.items()}
    forms["gzip"].write_bytes(gzip.compress(data, 6))
    forms["zstd"].write_bytes(pa.Codec("zstd", 3).compress(data))
    table = pa.table({"text": [json.loads(line)["text"] for line in data.splitlines()]})
    pq.write_table(table, forms["Parquet"], row_group_size=1000, compression="zstd")
    return {"JSON Lines": english, **forms}


def race_files(options: argparse.Namespace, scratch: Path) -> None:
    """Print MB of JSON Lines a second for each input, with our speed over the peer's."""
    inputs = write_forms(options.english, scratch)
    sizes = dict.fromkeys(inputs, options.english.stat().st_size)
    for name, path in {"Code": options.code, "Chinese": options.chinese}.items():
        if path:
            inputs[name], sizes[name] = path, path.stat().st_size
    tokenizer, runs = tokenizer_file(options.tokenizer or load_recipe("llama").tokenizer), {}
    for name, path in inputs.items():
        runs[name, PEER] = partial(gigatoken_files, path, tokenizer)
        for recipe in FILE_RECIPES:
            runs[name, recipe] = partial(ours, recipe, path, {"tokenizer": str(tokenizer)})
    speeds = {
        key: [sizes[key[0]] / 1e6 / run["seconds"] for run in found]
        for key, found in take_turns(runs, options.rounds).items()
    }
    ratios = {key: median(own) / median(speeds[key[0], PEER]) for key, own in speeds.items()}
    print(f"| Input | {PEER} {version(PEER)} |", *(f"`{r}` | Ratio |" for r in FILE_RECIPES))
    print("|---|--:|" + "--:|--:|" * len(FILE_RECIPES))
    for name in inputs:
        cells = (f"{_spread(speeds[name, r])} | {ratios[name, r]:.2f}× |" for r in FILE_RECIPES)
        print(f"| {name} | {_spread(speeds[name, PEER])} |", *cells)
    means = (geometric_mean(ratios[name, recipe] for name in inputs) for recipe in FILE_RECIPES)
    print("| Geometric mean | |", *(f"| {mean:.2f}× |" for mean in means))
    if options.plot:
        save_plot(list(inputs), speeds, options.plot)


def race_recipes(options: argparse.Namespace, scratch: Path) -> None:
    results = take_turns(plan_runs(options, scratch), options.rounds)
    speeds = {key: [run["speed"] for run in found] for key, found in results.items()}
    print("| Recipe | Tool | MB/s (range) | Our speed over its |\n|---|---|--:|--:|")
    for (recipe, tool), values in speeds.items():
        ratio = median(speeds[recipe, "corpusforge"]) / median(values)
        print(f"| {recipe} | {tool} | {_spread(values)} | {ratio:.2f}× |")


def _spread(values: list[float]) -> str:
    return f"{median(values):.3g} ({min(values):.3g}–{max(values):.3g})"


def save_plot(inputs: list[str], speeds: dict[tuple[str, str], list[float]], path: Path) -> None:
    from matplotlib.figure import Figure

    axes = Figure(figsize=(9.6, 3), layout="constrained").subplots()
    tools = {
        PEER: ("0.7", f"{PEER} {version(PEER)}: ids in one file"),
        "corpus": ("C9", "corpusforge: a tokenised corpus"),
        "llama": ("C0", "corpusforge: that and llama's shards"),
    }
    for place, (tool, (color, label)) in enumerate(tools.items(), -1):
        places = [number + 0.27 * place for number in range(len(inputs))]
        heights = [median(speeds[name, tool]) for name in inputs]
        axes.bar_label(axes.bar(places, heights, 0.27, color=color, label=label), fmt="%.0f")
    axes.set_xticks(range(len(inputs)), inputs)
    axes.set_ylabel("MB a second on one core")
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.legend(loc="outside upper center", ncols=len(tools), frameon=False)
    axes.figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("english", type=Path)
    parser.add_argument("--code", type=Path)
    parser.add_argument("--chinese", type=Path)
    parser.add_argument("--tokenizer", help="for the file route; by default that of `llama`")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="of the file route")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--recipes", nargs="*", metavar="RECIPE", help="these, or all")
    parser.add_argument("--fast-peers-only", action="store_true", help="for large corpora")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (race_files if options.recipes is None else race_recipes)(options, Path(scratch))


if __name__ == "__main__":
    main()
