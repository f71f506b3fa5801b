"""What datatrove leaves beside its output: logs, and the documents that its filters removed."""

import json
import posixpath
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from corpusforge.sources.locations import InputLocation

EXECUTOR = "executor.json"
_LOGS = (EXECUTOR, "ranks_to_run.json", "stats.json", "stats/", "logs/")
_FOLDER = re.compile(r"DataFolder\(path='(.*)', fs=")


def by_products(executor: InputLocation, logs: str, names: Collection[str]) -> set[str]:
    """Those of `names` that are no data, going by the executor.json in the folder `logs`."""
    with executor.reading(), executor.open() as stream:
        content = stream.read()
    prefixes = [logs + name for name in _LOGS]
    with suppress(ValueError, LookupError, TypeError, RecursionError):  # another release's layout
        prefixes += _exclusion_folders(json.loads(content), logs)
    return {name for name in names if name.startswith(tuple(prefixes))}


def _exclusion_folders(executor: Any, logs: str) -> list[str]:
    """They are measured from the logs, so they are found even if everything has been moved."""
    home = _path(executor["logging_dir"])
    steps = [step for step in executor["pipeline"] if isinstance(step, dict)]
    writers = [step["exclusion_writer"] for step in steps if step.get("exclusion_writer")]
    removed = [_path(writer["output_folder"]) for writer in writers]
    kept = [_path(step["output_folder"]) for step in steps if "output_folder" in step]
    return [
        posixpath.normpath(logs + posixpath.relpath(folder, home)) + "/"
        for folder in removed
        if not any(other.startswith(folder) for other in kept)
    ]


def _path(description: str) -> str:
    [path] = _FOLDER.findall(description)
    return posixpath.join("/", path, "")
