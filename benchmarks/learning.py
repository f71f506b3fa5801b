"""Every recipe from text to a model, with each objective's validation loss before and after.

    python -m benchmarks.learning CORPUS [--chinese FILE] [--dialogues FILE] [--pairs FILE]
                                  [--recipe NAME]... [--size tiny] [--steps 300] [--spacy]

A recipe whose input is not given is left out. ERNIE masks whole words unless --spacy is given.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import corpusforge
from corpusforge.commands.train import set_up_training
from corpusforge.recipes.files import bundled_recipes
from corpusforge.report.terminal import print_rows, say
from corpusforge.trainers.pretraining import train

RECIPES = [name for name in bundled_recipes() if name != "corpus"]  # those with rows
WITHOUT_SPACY = {"text.phrases": None, "text.entities": None, "select.unit": "word"}


def learn(recipe: str, source: str, options: argparse.Namespace, scratch: Path) -> list[list[str]]:
    settings: dict[str, Any] = {}
    if recipe in ("ernie", "ernie2") and not options.spacy:
        settings |= WITHOUT_SPACY
    if recipe == "ernie2":
        settings["tasks.relevance.rows.file"] = options.pairs
    corpusforge.build(
        recipe,
        source,
        scratch / "data",
        tokenizer=options.tokenizer,
        max_length=options.max_length,
        validation=0.1,
        settings=settings,
    )
    started = time.process_time()
    history = train(
        scratch / "data",
        scratch / "run",
        size=options.size,
        settings={"train.steps": options.steps},
        checkpoint_every=options.steps,
        validation_batches=options.validation_batches,
    )
    seconds = time.process_time() - started
    before, after = (entry for entry in history if entry["split"] == "validation")
    return [
        [
            recipe,
            name,
            *(f"{entry[f'{name}/loss']:.3f}" for entry in (before, after)),
            *(f"{entry[f'{name}/accuracy']:.1%}" for entry in (before, after)),
            f"{seconds:.0f}",
        ]
        for name in (key.removesuffix("/loss") for key in after if key.endswith("/loss"))
    ]


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("corpus")
    parser.add_argument("--chinese", help="the input of bert-wwm-zh")
    parser.add_argument("--dialogues", help="the input of ernie-dialogue")
    parser.add_argument("--pairs", help="graded pairs for ERNIE 2.0's relevance task")
    parser.add_argument("--recipe", action="append", choices=RECIPES)
    parser.add_argument("--size", default="tiny")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--max-length", type=int, default=128)
    parser.add_argument("--validation-batches", type=int, default=16)
    parser.add_argument("--tokenizer", help="in place of the recipes' own")
    parser.add_argument("--spacy", action="store_true")
    options = parser.parse_args(argv)
    set_up_training()
    inputs, table = {"bert-wwm-zh": options.chinese, "ernie-dialogue": options.dialogues}, []
    for recipe in options.recipe or RECIPES:
        if source := inputs.get(recipe, options.corpus):
            with tempfile.TemporaryDirectory() as scratch:
                table += learn(recipe, source, options, Path(scratch))
        else:
            say(f"{recipe} is left out: its input was not given.")
    header = ["recipe", "objective", "loss before", "after", "accuracy before", "after", "CPU s"]
    print_rows(table, header)


if __name__ == "__main__":
    main()
