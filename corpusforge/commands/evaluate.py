import json
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from corpusforge.commands import options
from corpusforge.commands.train import Seed, set_up_training
from corpusforge.errors import CorpusforgeError

Model = Annotated[
    str,
    Option("--model", metavar="MODEL", help="A finished run, or a model on the Hugging Face Hub."),
]
TextFields = Annotated[
    list[str] | None,
    Option(
        "--text-field", metavar="NAME", help="The text's column or its number; twice for pairs."
    ),
]
LabelField = Annotated[str | None, Option(metavar="NAME", help="The label's column or its number.")]
Labels = Annotated[
    list[str] | None,
    Option("--label", metavar="VALUE=NAME", help="Name a label of the file, as in 0=negative."),
]
Advance = Annotated[
    int | None, Option(metavar="N", min=1, help="Tokens from the start of a window to the next.")
]
MaxLength = Annotated[
    int | None,
    Option(metavar="N", min=1, help="Tokens in a row. Default: as the model was trained."),
]


_SHARES = ("accuracy", "f1", "precision", "recall", "exact_match")


def evaluate(
    task: Annotated[
        Literal["mlm", "classify", "tag", "squad", "choice", "lambada", "perplexity"],
        Argument(metavar="TASK", help="mlm, classify, tag, squad, choice, lambada or perplexity."),
    ],
    model: Model,
    data: Annotated[str, Option(metavar="PATH", help="A file to score; for mlm, a built folder.")],
    shots: Annotated[int, Option(metavar="K", min=0, help="Solved examples in each prompt.")] = 0,
    train: Annotated[
        str | None, Option(metavar="FILE", help="The solved examples. Default: others of --data.")
    ] = None,
    template: Annotated[
        str | None, Option(metavar="TEXT", help=r"Up to the answer, as in 'Review: {text}\nMood:'.")
    ] = None,
    scoring: Annotated[
        Literal["mean", "sum", "calibrated"], Option(help="How to score an option's tokens.")
    ] = "mean",
    seed: Seed = 0,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Score only the first N.")] = None,
    text_fields: TextFields = None,
    label_field: LabelField = None,
    labels: Labels = None,
    encoding: options.Encoding = None,
    max_length: MaxLength = None,
    advance: Advance = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Save the predictions here.")
    ] = None,
    overwrite: options.OverwriteFile = False,
    as_json: options.Json = False,
) -> None:
    """Score a masked or fine-tuned model, or a causal one with no or a few solved examples."""
    names = parse_labels(labels)
    if output and (output.is_dir() or (output.exists() and not overwrite)):
        raise CorpusforgeError(
            f"{output} exists: give -o a new file, or replace one with --overwrite"
        )
    set_up_training()
    from corpusforge.storage.location import on_disk
    from corpusforge.trainers.tasks.catalogue import as_json_lines
    from corpusforge.trainers.tasks.evaluation import evaluate as score
    from corpusforge.trainers.tasks.files import Reading
    from corpusforge.trainers.tasks.prompts import Prompting

    results, predictions = score(
        task,
        model,
        data,
        limit=limit,
        reading=Reading(encoding or "utf-8", text_fields or (), label_field),
        names=names,
        max_length=max_length,
        advance=advance,
        prompting=Prompting(shots, template and template.replace(r"\n", "\n"), scoring, seed),
        train=train,
    )
    print_results(results, as_json)
    if output:
        with on_disk(output).writing() as partial:
            partial.write_bytes(as_json_lines(predictions))


def parse_labels(pairs: list[str] | None) -> dict[str, str]:
    names = {}
    for pair in pairs or ():
        value, _, name = pair.partition("=")
        if not name:
            raise CorpusforgeError(f"--label {pair} has no name: write --label {value}=NAME")
        names[value] = name
    return names


def print_results(results: dict[str, Any], as_json: bool) -> None:
    """Print the results as JSON, or as a table that leaves out counts of zero."""
    from corpusforge.report.terminal import print_rows

    if as_json:
        print(json.dumps(results))
        return
    rows = [
        [name.replace("_", " "), _shown(name, value)]
        for name, value in results.items()
        if value or not isinstance(value, int)
    ]
    print_rows(rows, ["metric", "value"])


def _shown(name: str, value: float | str | None) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return "undefined"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.2%}" if name.endswith(_SHARES) else f"{value:,.4f}"
