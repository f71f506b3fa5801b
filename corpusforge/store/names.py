"""How a manifest names files. It may be published, so it holds no local path and no credential."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from corpusforge.recipes.kinds import is_plugin
from corpusforge.storage.urls import local_path, redact
from corpusforge.store.corpus_record import Corpus

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_UNIT_FILE = re.compile(r"(terms:|spacy:|learned:)(.+)", re.DOTALL)
_LEAVES_THE_FOLDER = re.compile(r"/|~/|\.\./|file://|[A-Za-z]:[\\/]")


def public_name(name: str) -> str:
    """Return a path's last step, or a URL without its credentials."""
    if "://" in name and not name.startswith("file://"):
        return redact(name)
    return PureWindowsPath(name).name or "."  # which knows both kinds of slash


def source_names(arguments: Sequence[str]) -> list[str]:
    """Return the last step of each argument, or as many last steps as tell it from the others."""
    steps = {argument: _steps(argument) for argument in dict.fromkeys(arguments)}
    uses = Counter(own[n:] for own in set(steps.values()) for n in range(len(own)))

    def name(own: tuple[str, ...]) -> str:
        ends = (own[n:] for n in reversed(range(len(own))))
        return "/".join(next((end for end in ends if uses[end] == 1), own))

    names = {argument: name(own) for argument, own in steps.items()}
    return [names[argument] for argument in arguments]


def _steps(argument: str) -> tuple[str, ...]:
    if "://" in public_name(argument):
        return (public_name(argument),)
    path = PureWindowsPath(argument.rpartition("::")[2])
    *folders, last = [s for s in path.parts[bool(path.anchor) :] if s not in ("..", "~")] or [""]
    return *(step for step in folders if "*" not in step), last


def rename_files(fields: dict[str, Any], rename: Callable[[str], str]) -> dict[str, Any]:
    """Return the fields of a recipe, with each file that they name renamed."""

    def renamed(key: str, value: Any) -> Any:
        if isinstance(value, dict):
            is_its_own = is_plugin(str(value.get("kind")))  # only a plug-in knows its keys' meaning
            return value if is_its_own else rename_files(value, rename)
        if not isinstance(value, str):
            return value
        if key in ("phrases", "entities") and (source := _UNIT_FILE.fullmatch(value)):
            return source[1] + rename(source[2])
        if key == "tokenizer" and _HUB_NAME.fullmatch(value) and not local_path(value).exists():
            return value
        return rename(value) if key in ("tokenizer", "dictionary", "file") else value

    return {key: renamed(key, value) for key, value in fields.items()}


def without_paths(corpus: Corpus, inputs: Iterable[Path]) -> Corpus:
    """Return the corpus with its files named from the input folder that holds them."""
    folders = {f"{form(_folder_of(path))}/" for path in inputs for form in (Path, Path.resolve)}
    longest_first = sorted(folders, key=len, reverse=True)

    def shorten(entry: str) -> str:
        """Shorten the path that opens an entry, which may go on with `: ` and a remark."""
        member, chained, archive = entry.partition("::")
        if chained and member.startswith(("zip://", "tar://")):
            return f"{member}::{shorten(archive)}"
        if not _LEAVES_THE_FOLDER.match(entry):
            return entry
        entry = entry.removeprefix("file://")
        if folder := next(filter(entry.startswith, longest_first), None):
            return entry.removeprefix(folder)
        path, colon, remark = entry.partition(": ")
        return public_name(path) + colon + remark

    return corpus.model_copy(
        update={
            "inputs": [file | {"name": shorten(str(file["name"]))} for file in corpus.inputs],
            "skipped": list(map(shorten, corpus.skipped)),
            "broken": list(map(shorten, corpus.broken)),
        }
    )


def _folder_of(path: Path) -> Path:
    """Return the last folder in the path of a folder, a file or a glob."""
    return next(filter(Path.is_dir, [path, *path.parents]), path)
