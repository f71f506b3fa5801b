"""The terminal. Nothing printed is read as markup, and control characters are shown as escapes."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Table

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def console(stderr: bool = False) -> Console:
    screen = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not screen.is_terminal:
        screen.width = 1000  # a file or pipe gets unbroken lines
    return screen


def say(message: str) -> None:
    """Print one line on stderr."""
    console(stderr=True).print(printable(message), soft_wrap=True)


def print_rows(rows: Iterable[Iterable[str]], header: Iterable[str] = ()) -> None:
    """Print a table on stdout. Under a header, all columns but the first hold numbers."""
    names = list(header)
    table = Table(box=None, show_header=bool(names), pad_edge=False)
    for index, name in enumerate(names):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    for column in table.columns:
        column.overflow = "fold"
    screen = console()
    if screen.is_terminal:
        screen.print(table)
        return
    for line in screen.render_lines(table, pad=False):
        screen.out("".join(segment.text for segment in line).rstrip())


class Bars:
    """One bar for each stage of the work, or where no bar can be drawn, one line."""

    def __init__(self, bars: Progress) -> None:
        self._bars, self._current = bars, TaskID(0)

    def begin(self, stage: str, total: int) -> None:
        self._current = self._bars.add_task(stage, total=total)
        if self._bars.disable:
            say(stage)

    def advance(self, amount: int) -> None:
        self._bars.advance(self._current, amount)


@contextmanager
def progress_bars() -> Iterator[Bars]:
    screen = console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bars:
        yield Bars(bars)
