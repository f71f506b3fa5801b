import json
import os
import re
import time
from importlib.util import find_spec
from typing import Annotated, Any, Literal

from typer import Argument, Option

from corpusforge.commands import options
from corpusforge.errors import CorpusforgeError

PRETRAINING = ("torch", "transformers", "accelerate", "tensorboardX", "matplotlib")
_TRAIN_EXTRA = (*PRETRAINING, "scipy", "seqeval", "sklearn", "torchmetrics")
_PACKAGES = {"sklearn": "scikit-learn"}  # where pip's name is not the module's

Output = Annotated[str, Option("--output", "-o", metavar="RUN", help="The folder of the run.")]
BatchSize = Annotated[
    int | None, Option(metavar="N", min=1, help="Rows in a step, over all processes.")
]
MicroBatch = Annotated[
    int | None, Option(metavar="N", min=1, help="Rows computed at once. Lower it to save memory.")
]
LearningRate = Annotated[
    float | None, Option(metavar="RATE", help="The peak rate. Default: suited to the model.")
]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**63 - 1, help="Seeds every random choice.")]
Precision = Annotated[Literal["bf16", "fp32"] | None, Option(help="Default: bf16 on a GPU.")]
Compile = Annotated[
    bool | None, Option("--compile/--no-compile", help="Use torch.compile. Default: on a GPU.")
]


def train(
    folders: Annotated[
        list[str], Argument(metavar="DIR...|PLAN", help="Built datasets, or a plan's YAML file.")
    ],
    output: Output,
    size: Annotated[
        str | None, Option(metavar="NAME", help="tiny, small, base (the default), large, ...")
    ] = None,
    steps: Annotated[
        int | None, Option(metavar="N", min=1, help="Default: the plan's, or the recipe's.")
    ] = None,
    epochs: Annotated[
        float | None, Option(metavar="N", help="Passes over the DIRs, in place of --steps.")
    ] = None,
    skip_steps: Annotated[
        list[str] | None,
        Option(metavar="A:B", help="Learn nothing between these steps, as after a loss spike."),
    ] = None,
    start: Annotated[
        str | None, Option("--from", metavar="MODEL", help="A run or a released model to continue.")
    ] = None,
    generator: Annotated[
        str | None, Option(metavar="MODEL", help="With --from: ELECTRA's released generator.")
    ] = None,
    batch_size: BatchSize = None,
    micro_batch: MicroBatch = None,
    learning_rate: LearningRate = None,
    seed: Seed = 0,
    weights: Annotated[
        list[float] | None,
        Option("--weight", metavar="SHARE", help="Once for each DIR. Default: by their tokens."),
    ] = None,
    temperature: Annotated[
        float | None,
        Option(metavar="T", help="Share by tokens to this power. Below 1 favours small DIRs."),
    ] = None,
    plugins: options.Plugins = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="As in train.warmup=0.05 or config.n_layer=6."),
    ] = None,
    checkpoint_every: Annotated[
        int | None, Option(metavar="N", min=1, help="Default: steps / 10, from 100 to 1,000.")
    ] = None,
    validation_batches: Annotated[
        int, Option(metavar="N", min=1, help="The most to score for each task of each DIR.")
    ] = 16,
    precision: Precision = None,
    compile: Compile = None,
    as_json: options.Json = False,
) -> None:
    """Pretrain the model that the data was built for. Run it again to finish a stopped run."""
    started = time.perf_counter()
    named = {
        "train.steps": steps,
        "train.batch_size": batch_size,
        "train.learning_rate": learning_rate,
    }
    chosen = options.parse_settings(settings, named)
    skipped = list(map(_parse_steps, skip_steps or ()))
    set_up_training(PRETRAINING)
    from corpusforge.report.terminal import say
    from corpusforge.trainers.learner import this_process
    from corpusforge.trainers.pretraining import train as pretrain

    history = pretrain(
        folders,
        output,
        size=size,
        epochs=epochs,
        skip_steps=skipped,
        start=start,
        generator=generator,
        weights=weights,
        temperature=temperature,
        plugins=options.import_plugins(plugins),
        seed=seed,
        settings=chosen,
        micro_batch=micro_batch,
        precision=precision,
        compile=compile,
        checkpoint_every=checkpoint_every,
        validation_batches=validation_batches,
    )
    process = this_process()
    if process.is_main_process:
        _print_result(history, as_json)
        say(f"{output} is ready ({time.perf_counter() - started:.1f} s).")
    process.destroy_process_group()


def set_up_training(modules: tuple[str, ...] = _TRAIN_EXTRA) -> None:
    """Require these modules, and keep them from printing over our messages."""
    if missing := [name for name in modules if find_spec(name) is None]:
        packages = [_PACKAGES.get(name, name) for name in missing]
        raise CorpusforgeError(
            f"training needs {', '.join(packages)}: pip install {' '.join(packages)}"
        )
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    from transformers.utils import logging

    logging.disable_progress_bar()


def _parse_steps(text: str) -> range:
    match = re.fullmatch(r"(\d+):(\d+)", text)
    if not (steps := match and range(*map(int, match.groups()))):
        raise CorpusforgeError(f"--skip-steps takes two rising steps, as in 1000:1200, not {text}")
    return steps


def _print_result(history: list[dict[str, Any]], as_json: bool) -> None:
    from corpusforge.report.terminal import print_rows

    last = next((entry for entry in reversed(history) if "loss" in entry), history[-1])
    if as_json:
        print(json.dumps(last))
        return
    entries = [entry for entry in history if entry["split"] == last["split"]]
    rows = []
    for name in dict.fromkeys(k.removesuffix("/loss") for e in entries for k in e if "/loss" in k):
        first, *_, final = 2 * [entry for entry in entries if f"{name}/loss" in entry]
        losses = (f"{entry[f'{name}/loss']:.3f}" for entry in (first, final))
        bits = final.get(f"{name}/bits_per_byte")
        rows.append(
            [name, *losses, f"{final[f'{name}/accuracy']:.1%}", f"{bits:.3f}" if bits else ""]
        )
    print_rows(rows, [last["split"], "first loss", "last loss", "accuracy", "bits/byte"])
