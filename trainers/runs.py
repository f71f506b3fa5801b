"""A run's folder: claimed by run.json, locked while in use, finished once config.json is there."""

import errno
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from corpusforge.errors import CorpusforgeError
from corpusforge.report.terminal import say
from corpusforge.storage.location import on_disk
from corpusforge.storage.lock import locked
from corpusforge.storage.publish import local_output, require_empty, staged
from corpusforge.trainers.checkpoints import flush_to_disk
from corpusforge.trainers.learner import this_process
from corpusforge.trainers.logs import METRICS

AnyPath = str | os.PathLike[str]
_REQUEST, _CONFIG, _WORKSPACE = "run.json", "config.json", ".training"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MAY_CHANGE = ("learning_rate", "skip_steps", "plan")  # the loader sees to a plan's past
START_CHECKSUM = "checksum of the starting weights"


class Run:
    """The folder of a run, with its checkpoint and, in the end, its model."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.checkpoint = folder / "checkpoint" / "state.safetensors"
        self.is_finished = (folder / _CONFIG).exists()

    def staged(self, marker: str) -> AbstractContextManager[Path]:
        """Yield a folder whose files then move into the run's, with `marker` last."""
        folder = on_disk(self.folder)
        return staged(folder / _WORKSPACE / "model", folder, marker)

    def keep_checkpoint(self, name: str) -> None:
        """Copy the checkpoint into a subfolder, which is then a stopped run of its own."""
        if not (self.folder / name / METRICS).exists():  # or someone has trained on in it
            for path in self.checkpoint, self.folder / _REQUEST:
                with on_disk(self.folder / name / path.relative_to(self.folder)).writing() as copy:
                    flush_to_disk(Path(shutil.copyfile(path, copy)))

    def publish(self, save: Callable[[Path], None]) -> None:
        """Have `save` write the model aside, move it to the root, and drop the checkpoint."""
        with self.staged(_CONFIG) as stage:
            save(stage)
            for path in filter(Path.is_file, stage.rglob("*")):
                shutil.copymode(self.folder / _REQUEST, path)  # safetensors ignores the umask
                flush_to_disk(path)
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
def open_run(output: AnyPath, request: Mapping[str, Any]) -> Iterator[Run]:
    """Yield a new run, or the one begun here with the same `request`, which must suit JSON."""
    folder, process = local_output(output), this_process()
    with ExitStack() as stack:
        if process.is_main_process:
            if read_request(folder) is None:
                require_empty(on_disk(folder), _WORKSPACE, "and is not a run")
            stack.enter_context(locked(on_disk(folder) / _WORKSPACE, "run", folder))
            _claim(Run(folder), json.loads(json.dumps(request)))
        process.wait_for_everyone()
        yield Run(folder)


def model_name(model: AnyPath) -> str:
    """Return a model's folder or name, and refuse a model that is only in memory."""
    if not isinstance(model, str | os.PathLike):
        raise CorpusforgeError(
            f"give a model's folder or its name on the Hub, not a {type(model).__name__}: save it "
            "and its tokenizer with save_pretrained"
        )
    return os.fspath(model)


def read_request(folder: Path) -> dict[str, Any] | None:
    try:
        return dict(json.loads((folder / _REQUEST).read_bytes())["corpusforge"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


def _claim(run: Run, request: dict[str, Any]) -> None:
    found = read_request(run.folder)
    if found is not None and (run.is_finished or run.checkpoint.exists()):
        for key in START_CHECKSUM, "cooldown":  # a stored run may lack them
            found.setdefault(key, request.get(key))
        changed = [key for key in request if request[key] != found.get(key)]
        if refused := [key for key in changed if run.is_finished or key not in _MAY_CHANGE]:
            key = refused[0]
            held = (
                "another plan" if key == "plan" else f"{key} {found.get(key)}, not {request[key]}"
            )
            option = "--from" if "from" in found else "--model"  # of `train`, or of `finetune`
            onward = f"continue it with {option} {run.folder}"
            fix = onward if run.is_finished else "repeat its command"
            raise CorpusforgeError(
                f"{run.folder} holds a run with {held}: give -o a new folder"
                f"{', and' if run.is_finished else ', or'} {fix}"
            )
        if (key := "learning_rate") in changed:
            say(f"{key} changes from {found[key]:g} to {request[key]:g}.")
    for path in run.checkpoint.parent.glob(".*"):  # what a killed process left half written
        path.unlink()
    with run.staged(_REQUEST) as stage:
        (stage / _REQUEST).write_text(json.dumps({"corpusforge": request}, indent=1))
