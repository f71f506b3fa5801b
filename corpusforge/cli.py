"""The command line. Each command lives in `commands/`, and imports its machinery only when run."""

import io
import logging
import sys
from typing import Any

import typer
from typer.core import TyperCommand

from corpusforge.commands.bench import bench
from corpusforge.commands.build import build
from corpusforge.commands.evaluate import evaluate
from corpusforge.commands.export import export
from corpusforge.commands.finetune import finetune
from corpusforge.commands.inspect import inspect
from corpusforge.commands.plan import plan
from corpusforge.commands.recipes import recipes
from corpusforge.commands.terms import terms
from corpusforge.commands.tokenizer import tokenizer
from corpusforge.commands.train import train
from corpusforge.commands.verify import verify
from corpusforge.errors import CorpusforgeError
from corpusforge.version import __version__


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a second --text-field, which would silently replace the first."""
        *_, given = self.make_parser(ctx).parse_args(list(args))
        if sum(option.name == "text_field" and not option.multiple for option in given) > 1:
            raise CorpusforgeError(
                "--text-field is given twice, but takes one field: to train on several, join them "
                "into one first"
            )
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Turn raw text into pretraining examples, and train on them.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(build, recipes, tokenizer, terms, inspect, verify, plan, export),
    *(train, finetune, evaluate, bench),
):
    app.command(cls=_Command)(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"corpusforge {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", help="Print the version.", callback=_print_version, is_eager=True
    ),
) -> None:
    pass


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from corpusforge.report.terminal import say

        say(record.getMessage())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack a corpus's characters
        sys.stdout.reconfigure(errors="backslashreplace")
    log, notices = logging.getLogger("corpusforge"), _Notices()
    log.setLevel(logging.INFO)
    log.addHandler(notices)
    try:
        app(prog_name="corpusforge")
    except (CorpusforgeError, OSError) as error:
        from corpusforge.report.terminal import say

        say(f"error: {error}")
        sys.exit(1)
    finally:
        log.removeHandler(notices)
