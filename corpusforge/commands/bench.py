import json
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from corpusforge.commands import options
from corpusforge.errors import CorpusforgeError


def bench(
    inputs: options.Inputs,
    recipe: Annotated[
        list[str] | None, Option(metavar="NAME", help="Repeat it for several. Default: bert.")
    ] = None,
    tokenizer: options.TokenizerName = None,
    max_length: options.MaxLength = None,
    text_field: options.TextField = None,
    encoding: options.Encoding = None,
    documents: options.Documents = None,
    settings: options.Settings = None,
    workers: Annotated[
        list[int] | None,
        Option(metavar="N", help="Repeat it for several. Default: 1, and all cores."),
    ] = None,
    as_json: options.Json = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the results in a .png, .svg or .pdf file.")
    ] = None,
) -> None:
    """Time builds of your own text, each in a new process and a temporary folder."""
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise CorpusforgeError(f"--plot {plot} must end in .png, .svg or .pdf")
    if plot and not find_spec("matplotlib"):
        raise CorpusforgeError("--plot needs matplotlib: pip install matplotlib")
    from corpusforge.bench.measuring import measure
    from corpusforge.bench.showing import print_table, save_plot
    from corpusforge.jobs.executors import count_workers
    from corpusforge.report.terminal import say
    from corpusforge.report.wording import counted

    named = {
        "tokenizer": tokenizer,
        "max_length": max_length,
        "input.text_field": text_field,
        "input.encoding": encoding,
        "input.documents": documents,
    }
    overrides, results = options.parse_settings(settings, named), []
    for name in recipe or ["bert"]:
        for count in dict.fromkeys(map(count_workers, workers or [1, count_workers(None)])):
            say(f"Measuring {name} with {counted(count, 'worker')}")
            results.append(measure(name, inputs, overrides, count))
    if as_json:
        print(json.dumps([result._asdict() for result in results], indent=1))
    else:
        print_table(results)
    if plot:
        save_plot(results, plot)
