"""Writing a folder aside, and moving it into place so that no reader takes a part for the whole.

A build, an export and a training run all do this, under the lock of `storage.lock`.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from corpusforge.errors import CorpusforgeError
from corpusforge.storage.location import Disk, Location, Place, locate
from corpusforge.storage.urls import redact

_LITTER = (".DS_Store", "lost+found")  # what an empty folder may hold


def local_output(name: Place) -> Path:
    """Return the path of an output that cannot be at a URL."""
    if not (path := locate(name).path):
        raise CorpusforgeError("-o is a URL: write to a local folder, and upload that")
    return path


def require_empty(folder: Location, workspace: str, why: str) -> None:
    """Refuse an output folder that holds more than a writer's workspace. `why` ends the message."""
    if folder.is_file():
        raise CorpusforgeError(f"{folder} is a file: give -o a new or empty folder")
    for name in folder.names():
        if name not in (workspace, *_LITTER):
            raise CorpusforgeError(f"{folder} holds {name}, {why}: give -o a new or empty folder")


@contextmanager
def staged(stage: Disk, folder: Disk, marker: str | None = None) -> Iterator[Path]:
    """Yield an empty folder to write to, whose files go to `folder` if the block ends well.

    The file `marker`, which tells readers that the rest is there, goes last. Without one, `folder`
    must be empty, and is replaced in one step.
    """
    stage.remove_tree()  # what a killed process left
    stage.path.mkdir()
    try:
        yield stage.path
        if marker is None:
            stage.move_to(folder)
            return
        files = (path for path in stage.path.rglob("*") if path.is_file())
        paths = {path.relative_to(stage.path).as_posix() for path in files}
        for group in paths - {marker}, {marker}:
            move_files(stage, folder, {path: path for path in group})
    finally:
        stage.remove_tree()


def move_files(stage: Location, folder: Location, paths: Mapping[str, str]) -> None:
    """Move staged files to their paths in `folder`. An object store keeps the staged ones too."""
    folder.map(lambda path: (stage / path).move_to(folder / paths[path], may_stay=True), paths)


def require_publishing(stage: Location) -> None:
    """Try at the start what publishing will need of an object store, and not after all the work."""
    trial, name = stage / "trial", "copy"
    try:
        trial.write_bytes(b"corpusforge tries the store\n")
        trial.move_to(stage / "tried" / name)
        if name not in (stage / "tried").names():
            raise OSError("a new file is not listed at once")
        (stage / "tried").remove_tree()
    except TimeoutError:
        raise
    except OSError as error:
        raise CorpusforgeError(
            f"cannot publish to {redact(stage.root)} ({' '.join(redact(str(error)).split())}): "
            "allow objects to be written, copied, listed and deleted there, or build into a "
            "folder and upload it"
        ) from None
