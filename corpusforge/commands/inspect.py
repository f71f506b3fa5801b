import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from corpusforge.commands import options
from corpusforge.errors import CorpusforgeError


def inspect(
    folder: Annotated[str, Argument(metavar="DIR", help="A built folder, or its URL.")],
    as_json: options.Json = False,
    check: Annotated[bool, Option("--check", help="Exit with 1 if a statistic is off.")] = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="Also write a page with plots and more rows.")
    ] = None,
    rows: Annotated[int, Option(metavar="N", min=0, help="Rows to decode for each task.")] = 2,
    seed: Annotated[int, Option(metavar="N", help="Draw another sample.")] = 0,
    row: Annotated[
        int | None, Option(metavar="N", help="Show only this row, and where its text came from.")
    ] = None,
    split: Annotated[str, Option(metavar="NAME", help="The split that --row is in.")] = "train",
    task: Annotated[str | None, Option(metavar="NAME", help="The task that --row is in.")] = None,
    removed: Annotated[
        bool, Option("--removed", help="Only list the removed documents, as JSON Lines.")
    ] = False,
    plugin: options.Plugins = None,
) -> None:
    """Show decoded rows, and statistics of a sample against what the recipe promised."""
    from corpusforge.inspection.page import render_page, rows_for_page
    from corpusforge.inspection.printing import print_report
    from corpusforge.inspection.report import inspect as inspect_folder
    from corpusforge.reading import tracing
    from corpusforge.reading.folders import Folder
    from corpusforge.report.terminal import say

    if (removed or row is not None) and (check or html or (removed and row is not None)):
        raise CorpusforgeError(
            "--row and --removed take no other kind of report: give one at a time"
        )
    if row is None and (task or split != "train"):
        raise CorpusforgeError(
            "--split and --task say where --row is: give --row, or leave them out"
        )
    if removed:
        for found in tracing.removed(folder):
            print(json.dumps(found.as_json()))
        return
    plugins = options.import_plugins(plugin)
    if row is not None:
        _show_row(folder, row, split, task, as_json, plugins)
        return
    page_rows = rows_for_page(Folder(folder).manifest.recipe) if html else 0
    report = inspect_folder(folder, max(rows, page_rows), seed, plugins)
    if html:
        html.parent.mkdir(parents=True, exist_ok=True)
        html.write_text(render_page(report), "utf-8")
    if as_json:
        print(json.dumps(report.with_examples(rows).as_json(), indent=1))
    else:
        print_report(report.with_examples(rows))
    if html:
        say(f"Wrote {html}.")
    if check and report.failures:
        raise Exit(1)


def _show_row(
    folder: str, row: int, split: str, task: str | None, as_json: bool, plugins: Sequence[type]
) -> None:
    from corpusforge.inspection.decoding import decode
    from corpusforge.inspection.printing import print_row
    from corpusforge.inspection.sample import Sample
    from corpusforge.reading.dataset import open_split
    from corpusforge.reading.tracing import trace
    from corpusforge.report.terminal import console

    data = open_split(folder, split, task=task, plugins=plugins)
    if data.tasks[1:]:
        raise CorpusforgeError(
            f"each task numbers its own rows: give --task {' or '.join(data.tasks)}"
        )
    origins = [origin._asdict() for origin in trace(data, row)]
    [decoded] = decode(Sample(data, 0, row), 1)
    if as_json:
        print(json.dumps({"origins": origins, **asdict(decoded)}, indent=1))
    else:
        print_row(console(), decoded)
