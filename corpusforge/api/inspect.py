"""`corpusforge.inspect`: the report as an object, which a notebook draws."""

import os
from collections.abc import Sequence
from html import escape

from corpusforge.inspection import report
from corpusforge.inspection.page import render_page, rows_for_page
from corpusforge.reading.folders import Folder
from corpusforge.report.terminal import printable


class DrawnReport(report.Report):
    def __repr__(self) -> str:
        return printable(f"{self.files.name}: {self.conclusion}")

    def html(self) -> str:
        """Return the page that `corpusforge inspect --html` writes."""
        return render_page(self)

    def _repr_html_(self) -> str:
        # In a frame of no origin, neither the page's styles nor its script reach the notebook.
        return (
            '<iframe title="corpusforge report" sandbox="allow-scripts" '
            f'style="width:100%;height:720px;border:0" srcdoc="{escape(self.html())}"></iframe>'
        )


def inspect(
    folder: str | os.PathLike[str],
    *,
    rows: int | None = None,
    seed: int = 0,
    plugins: Sequence[type] = (),
) -> DrawnReport:
    """Check a sample of a built folder or its URL, and decode `rows` of each task."""
    rows = rows_for_page(Folder(folder).manifest.recipe) if rows is None else rows
    return DrawnReport(**vars(report.inspect(folder, rows, seed, plugins)))
