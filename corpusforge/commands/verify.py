from typing import Annotated

from typer import Argument

from corpusforge.commands import options
from corpusforge.errors import CorpusforgeError


def verify(
    folder: Annotated[str, Argument(metavar="DIR", help="A built folder, or its URL.")],
    workers: options.Workers = None,
) -> None:
    """Check a built folder's checksums and rows, and name each damaged file."""
    from corpusforge.engine.verify import verify as find_problems
    from corpusforge.report.terminal import print_rows, progress_bars, say
    from corpusforge.storage.location import locate

    with progress_bars() as bars:
        problems = find_problems(folder, workers=workers, progress=bars)
    if problems:
        print_rows([problem] for problem in problems)
        raise CorpusforgeError(
            f"{locate(folder)} is damaged: rerun its build to repair it, or copy it again"
        )
    say(f"{locate(folder)} is sound.")
