"""`corpusforge.build`: turns Python's objects into what the engine takes, and shows progress."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from corpusforge.engine.build import build as build_folder
from corpusforge.jobs.runner import Progress, Silence
from corpusforge.recipes.files import RecipeSource
from corpusforge.sources.formats.objects import inputs_of
from corpusforge.store.manifest import Manifest
from corpusforge.text.tokenizer_objects import tokenizer_name


def build(
    recipe: RecipeSource,
    inputs: Any,
    output: str | os.PathLike[str],
    *,
    tokenizer: Any = None,
    progress: Progress | bool | None = None,
    **options: Any,
) -> Manifest:
    """Build a dataset in the folder or at the URL `output`, or finish or repair the one there.

    `recipe` is a bundled name, a YAML file or a dict. `inputs` are files, folders, globs and URLs;
    a list or iterator of texts or records; or tables of pandas, polars, Arrow or `datasets`.
    `tokenizer` is a file, a name or an object, and `model` gives the settings that suit a model.
    Progress shows in a terminal or a notebook, unless `progress` is False.
    The other options are the command's, such as `max_length`, `dedup`, `where` and `overwrite`.
    `keep_fields` stands for --keep-field, and `settings` for --set, as in {"select.rate": 0.2}.
    Raises `CorpusforgeError` on a mistake in the input or the settings, and on a full disk.
    """
    name = None if tokenizer is None else tokenizer_name(tokenizer)
    for key in options.keys() & {"validation_input", "decontaminate"}:
        options[key] = () if options[key] is None else inputs_of(options[key])
    with _listener(progress) as listener:
        return build_folder(
            recipe, inputs_of(inputs), output, tokenizer=name, progress=listener, **options
        )


@contextmanager
def _listener(progress: Progress | bool | None) -> Iterator[Progress]:
    if progress not in (None, True):
        yield progress or Silence()  # type: ignore[misc]
    elif "ipykernel" in sys.modules or progress or (sys.stderr and sys.stderr.isatty()):
        line = _Line()
        try:
            yield line
        finally:
            line.end()
    else:
        yield Silence()


class _Line:
    """A bar that writes over itself, which every notebook can show without widgets."""

    def __init__(self) -> None:
        self._stage, self._shown, self._done, self._total = "", "", 0, 1

    def begin(self, stage: str, total: int) -> None:
        self.end()
        self._stage, self._done, self._total = stage, 0, max(total, 1)
        self.advance(0)

    def advance(self, amount: int) -> None:
        self._done += amount
        percent = min(100 * self._done // self._total, 100)
        line = f"{self._stage:28} [{'#' * (percent // 5):20}] {percent:3}%"
        if line != self._shown:
            self._shown = line
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def end(self) -> None:
        if self._shown:
            self._shown = ""
            print(file=sys.stderr, flush=True)
