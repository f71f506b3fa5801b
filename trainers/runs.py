"""A run's folder: claimed by run.json, locked while in use, finished once config.json is there."""

import errno
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError

from corpusforge.errors import CorpusforgeError
from corpusforge.report.terminal import say
from corpusforge.store.files import write_bytes
from corpusforge.trainers.checkpoints import flush_to_disk
from corpusforge.trainers.learner import accelerator_for

AnyPath = str | os.PathLike[str]
_REQUEST, _CONFIG, _WORKSPACE = "run.json", "config.json", ".training"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MAY_CHANGE = "learning_rate"  # the way on, once a loss is not finite
START_CHECKSUM = "checksum of the starting weights"


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoint = folder / "checkpoint" / "state.safetensors"
        self.is_finished = (folder / _CONFIG).exists()

    def publish(self, save: Callable[[Path], None]) -> None:
        """Have `save` write the model aside, move it to the root, and drop the checkpoint."""
        stage = self.folder / _WORKSPACE / "model"
        try:
            stage.mkdir()
            save(stage)
            files = [path for path in stage.rglob("*") if path.is_file()]
            for path in sorted(files, key=lambda path: path == stage / _CONFIG):
                place = self.folder / path.relative_to(stage)
                place.parent.mkdir(exist_ok=True)
                shutil.copymode(self.folder / _REQUEST, path)  # safetensors ignores the umask
                flush_to_disk(path)
                path.replace(place)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
        shutil.rmtree(self.checkpoint.parent, ignore_errors=True)

    @contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """Turn what can befall a run into one line, which says what is left of it."""
        try:
            yield
        except CorpusforgeError as error:
            raise CorpusforgeError(f"{error}{self._what_is_kept()}") from None
        except torch.OutOfMemoryError:
            raise CorpusforgeError(
                "the device is out of memory: rerun with a smaller --micro-batch"
                f"{self._what_is_kept()}"
            ) from None
        except (OSError, SafetensorError) as error:
            if isinstance(error, OSError) and error.errno not in _NO_ROOM:
                raise
            raise CorpusforgeError(
                f"cannot write to {self.folder} ({error}): make room there, and rerun"
                f"{self._what_is_kept()}"
            ) from None

    def _what_is_kept(self) -> str:
        return " to go on from the last good checkpoint" if self.checkpoint.exists() else ""


@contextmanager
def open_run(folder: Path, request: Mapping[str, Any]) -> Iterator[Run]:
    """A new run, or the one that was begun here with the same `request`, which must suit JSON."""
    accelerator = accelerator_for()
    with ExitStack() as stack:
        if accelerator.is_main_process:
            _require_ours(folder)
            stack.enter_context(_locked(folder))
            _claim(Run(folder), json.loads(json.dumps(request)))
        accelerator.wait_for_everyone()
        yield Run(folder)


def _require_ours(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise CorpusforgeError(f"{folder} is a file: give -o a new or empty folder")
    if folder.exists() and _read_request(folder) is None:
        for entry in sorted(folder.iterdir()):
            if entry.name not in (_WORKSPACE, ".DS_Store", "lost+found"):
                raise CorpusforgeError(
                    f"{folder} holds {entry.name}, and is not a run: give -o a new or empty folder"
                )


def _read_request(folder: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads((folder / _REQUEST).read_bytes())["corpusforge"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    workspace = folder / _WORKSPACE
    workspace.mkdir(parents=True, exist_ok=True)
    lock = FileLock(workspace / "lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise CorpusforgeError(f"another run is writing to {folder}: wait for it") from None
    try:
        yield
    finally:
        shutil.rmtree(workspace, ignore_errors=True)
        lock.release()


def _claim(run: Run, request: dict[str, Any]) -> None:
    found = _read_request(run.folder)
    if found is not None and (run.is_finished or run.checkpoint.exists()):
        found.setdefault(START_CHECKSUM, request.get(START_CHECKSUM))  # a stored run may lack it
        changed = [key for key in request if request[key] != found.get(key)]
        if changed == [_MAY_CHANGE] and not run.is_finished:
            say(f"{_MAY_CHANGE} changes from {found[_MAY_CHANGE]:g} to {request[_MAY_CHANGE]:g}.")
        elif changed:
            key = changed[0]
            option = "--from" if "from" in found else "--model"  # of `train`, or of `finetune`
            onward = f"continue it with {option} {run.folder}"
            fix = onward if run.is_finished else "repeat its command"
            raise CorpusforgeError(
                f"{run.folder} holds a run with {key} {found.get(key)}, not {request[key]}: give "
                f"-o a new folder{', and' if run.is_finished else ', or'} {fix}"
            )
    # What a killed process left half written.
    shutil.rmtree(run.folder / _WORKSPACE / "model", ignore_errors=True)
    for path in run.checkpoint.parent.glob(".*"):
        path.unlink()
    text = json.dumps({"corpusforge": request}, indent=1)
    write_bytes(run.folder, f"{_WORKSPACE}/{_REQUEST}", text.encode())
    (run.folder / _WORKSPACE / _REQUEST).replace(run.folder / _REQUEST)
