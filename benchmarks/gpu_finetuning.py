"""SST-2 on a GPU: released BERT against its known score, and ELECTRA against BERT against nothing.

    python -m benchmarks.gpu_finetuning released TRAIN DEV [--smoke]
    python -m benchmarks.gpu_finetuning objectives TRAIN DEV --corpus FILE [--steps 20000] [--smoke]

`released` fine-tunes bert-base-uncased, which should reach 91.5%. `objectives` pretrains two models
of ELECTRA-small's shape for each seed, and fine-tunes them and a third that was never pretrained.
BERT takes --steps, and ELECTRA as many as cost the same arithmetic, its generator included.

Without a network, give folders as --model and --tokenizer. A short visit needs fewer --steps and
--seeds. Each score is printed as it comes.
"""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

import corpusforge
from corpusforge.commands.train import PRETRAINING, set_up_training
from corpusforge.report.terminal import print_rows, say
from corpusforge.trainers.data import Data
from corpusforge.trainers.learner import this_process
from corpusforge.trainers.pretraining import Design, train
from corpusforge.trainers.tasks.finetuning import Schedule, finetune

SMALL = {"num_hidden_layers": 12, "hidden_size": 256, "intermediate_size": 1024}


def accuracy(
    model: Path | str, run: Path, schedule: Schedule, options: argparse.Namespace
) -> float:
    limit = 8 if options.smoke else None
    files = options.train, options.dev
    results = finetune(
        "classify", model, *files, run, schedule=schedule, limit=limit, dev_limit=limit
    )
    return 100 * float(results["accuracy"])


def operations(design: Design, data: Data, rows: int) -> float:
    """The multiplications of one forward pass over real rows, from the shapes of its networks."""
    batch, objectives = next(iter(data.training(rows, 1, seed=0))), design.build()
    lengths, total = batch["lengths"], 0
    generator = getattr(objectives, "generator", None)
    for network in filter(None, (objectives.model, generator)):
        config = network.config
        width, inner = config.hidden_size, config.intermediate_size
        layer = lengths * (4 * width + 2 * inner) * width + lengths**2 * 2 * width
        total += config.num_hidden_layers * int(layer.sum())
    decoder = (generator or objectives.model).get_output_embeddings()
    return total + int((batch["labels"] >= 0).sum()) * decoder.weight.numel()


def compare(options: argparse.Namespace, scratch: Path) -> list[list[str]]:
    size, length, rows, steps = (
        ("tiny", 32, 8, 1) if options.smoke else ("small", 128, 128, options.steps)
    )
    settings: dict[str, Any] = {"train.batch_size": rows, "train.learning_rate": 5e-4}
    settings |= {} if options.smoke else {f"config.{key}": value for key, value in SMALL.items()}
    designs, costs = {}, {}
    for recipe in "bert", "electra":
        folder = scratch / recipe
        corpusforge.build(
            recipe, options.corpus, folder, tokenizer=options.tokenizer, max_length=length
        )
        data = Data([str(folder)])
        designs[recipe] = Design(data, size, settings)
        costs[recipe] = operations(designs[recipe], data, rows)

    table = []
    for recipe in "electra", "bert", "none":
        taken = max(round(steps * costs["bert"] / costs[recipe]), 1) if recipe in costs else 0
        scores = []
        for seed in range(options.seeds):
            model = scratch / f"{recipe}-{seed}"
            if taken:
                chosen = settings | {"train.steps": taken}
                train(scratch / recipe, model, size=size, seed=seed, settings=chosen)
            else:
                designs["bert"].save(designs["bert"].build(seed), model)
            run = scratch / f"{recipe}-{seed}-sst2"
            scores.append(accuracy(model, run, Schedule(learning_rate=1e-4, seed=seed), options))
            say(f"{recipe}, seed {seed}: {scores[-1]:.1f}")
        each = ", ".join(f"{score:.1f}" for score in scores)
        table.append([recipe, f"{taken:,}", f"{statistics.mean(scores):.1f} ({each})"])
    return table


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("experiment", choices=["released", "objectives"])
    parser.add_argument("train")
    parser.add_argument("dev")
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    parser.add_argument("--corpus", action="append", help="the text to pretrain on")
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--tokenizer", help="in place of the recipes' own")
    parser.add_argument("--smoke", action="store_true", help="a step or so of each, for any CPU")
    options = parser.parse_args(argv)
    if options.experiment == "objectives" and not options.corpus:
        parser.error("objectives needs --corpus")
    set_up_training((*PRETRAINING, "sklearn"))  # all that classifying needs
    if this_process().device.type != "cuda" and not options.smoke:
        parser.error("there is no GPU: --smoke checks the script on a CPU")
    with tempfile.TemporaryDirectory() as scratch:
        if options.experiment == "released":
            score = accuracy(options.model, Path(scratch), Schedule(learning_rate=2e-5), options)
            print_rows([[options.model, f"{score:.1f}", "91.5"]], ["model", "accuracy", "goal"])
        else:
            print_rows(
                compare(options, Path(scratch)), ["pretraining", "steps", "accuracy (by seed)"]
            )


if __name__ == "__main__":
    main()
