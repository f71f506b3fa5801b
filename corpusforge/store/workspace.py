"""Building into a folder without harming what it holds.

All work goes to DIR/.corpusforge/REQUEST/, each finished job with a receipt. Only when all of it
is there are the files moved into place, the manifest last. Any step can be cut off and run again.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from pydantic import TypeAdapter

from corpusforge.errors import CorpusforgeError
from corpusforge.locations.outages import giving_up_on_interrupt, unreadable_as_os_error
from corpusforge.locations.urls import redact
from corpusforge.store.card import CARD, dataset_card, is_card_of, set_aside
from corpusforge.store.files import File, InnerPath, write_bytes
from corpusforge.store.job_results import Stage
from corpusforge.store.locations import (
    Location,
    Url,
    map_requests,
    move,
    names_in,
    remove_tree,
    size_of,
)
from corpusforge.store.locks import DiskLock, Lease
from corpusforge.store.manifest import (
    MANIFEST,
    TOKENIZER,
    WORKSPACE,
    Manifest,
    read_manifest,
    read_manifest_to_replace,
)
from corpusforge.store.side_files import TOKENS, WORDS
from corpusforge.store.subfolders import flat, flat_path, paths_in
from corpusforge.text.tokenizer_config import TOKENIZER_CONFIG

_OWNED = "owned.json"  # while files are being moved, the list of all that corpusforge wrote
_NUMBERED = re.compile(r"(corpus|train|validation)/(\d+/)?[a-z_]+(-\d+)*-\d{5,}\.arrow")

Problems = Callable[[Location, list[File]], list[str | None]]  # `problem_in`, on the workers


class Workspace:
    def __init__(
        self, folder: Location, request: str, lock: DiskLock | Lease, problems: Problems
    ) -> None:
        self.folder, self._hidden, self._lock = folder, folder / WORKSPACE, lock
        self.stage, self.problems = Stage(self._hidden / request), problems

    def resume_publishing(self) -> Manifest | None:
        """Finish a run that was cut off while it moved its files, if there was one."""
        stage = self.stage.folder
        try:
            manifest = read_manifest(stage)
        except CorpusforgeError:  # there is none, or its upload was cut off
            return None
        moved = self._unstaged(manifest)
        there = [file for file in manifest.files if file.path in moved]
        staged = [flat(file) for file in manifest.files if file.path not in moved]
        if any(self.problems(self.folder, there) + self.problems(stage, staged)):
            (stage / MANIFEST).unlink(missing_ok=True)
            return None
        self._replace(manifest, False, moved)
        return manifest

    def publish(self, manifest: Manifest, overwrite: bool) -> None:
        """Replace the folder's dataset with the staged one."""
        self._require_lock()
        if lost := self._unstaged(manifest):
            raise FileNotFoundError(f"{min(lost)} was removed from {self._hidden} during the build")
        self._replace(manifest, overwrite, set())

    def _unstaged(self, manifest: Manifest) -> set[str]:
        staged = _listing(self.stage.folder, [flat_path(file.path) for file in manifest.files])
        return {file.path for file in manifest.files if flat_path(file.path) not in staged}

    def _replace(self, manifest: Manifest, overwrite: bool, moved: set[str]) -> None:
        self._require_lock()
        folder, owned, new = self.folder, self._owned(), {file.path for file in manifest.files}
        found, _ = read_manifest_to_replace(folder)
        remains = _remains(folder) - owned
        owned |= self._already_there([file for file in manifest.files if file.path in remains])
        is_same = found.request == manifest.request if found else set() < remains <= owned
        if not found and (others := sorted(remains - owned)):
            self._keep_aside(others, overwrite)
        if foreign := sorted((new - owned) & _listing(folder, new)):
            raise FileExistsError(
                f"{folder / foreign[0]} was not written by corpusforge, and must be moved away"
            )
        if CARD in owned or not (folder / CARD).exists() or is_card_of(manifest, folder):
            new.add(CARD)
        elif not is_same:
            set_aside(folder)
            new.add(CARD)
        write_bytes(self.stage.folder, _OWNED, json.dumps(sorted(owned | new)).encode())
        move(self.stage.folder / _OWNED, self._hidden / _OWNED)  # an upload could stop half way
        self._stage_manifest(manifest)
        (folder / MANIFEST).unlink(missing_ok=True)
        map_requests(folder, lambda path: (folder / path).unlink(missing_ok=True), owned - new)
        emptied = _subfolders(owned) | _subfolders(set(map(flat_path, owned)))
        for subfolder in sorted(emptied - _subfolders(new), reverse=True):
            with suppress(OSError):  # it still holds something
                (folder / subfolder).rmdir()
        self.move_in(new - moved)
        for entry in (self._hidden / name for name in names_in(self._hidden)):
            if entry != self.stage.folder and entry.is_dir():  # another request's work
                remove_tree(entry)
        self.move_in([MANIFEST])
        self.discard()

    def amend(self, manifest: Manifest) -> None:
        """Replace the manifest with one that lists the same files."""
        self._stage_manifest(manifest)
        is_unedited = is_card_of(read_manifest(self.folder), self.folder)
        self.move_in([CARD, MANIFEST] if is_unedited else [MANIFEST])

    def move_in(self, paths: Collection[str]) -> None:
        self._require_lock()
        stage, folder = self.stage.folder, self.folder
        map_requests(folder, lambda path: move(stage / flat_path(path), folder / path, True), paths)

    @contextmanager
    def working(self) -> Iterator[None]:
        """A user's mistake leaves nothing behind. Any other stop keeps the finished jobs."""
        try:
            with unreadable_as_os_error():
                yield
        except CorpusforgeError:
            if self._lock.is_held():
                self.discard()
            raise

    def discard(self) -> None:
        remove_tree(self.stage.folder)
        if (self.folder / MANIFEST).exists():
            (self._hidden / _OWNED).unlink(missing_ok=True)

    def _stage_manifest(self, manifest: Manifest) -> None:
        write_bytes(self.stage.folder, CARD, dataset_card(manifest).encode())
        write_bytes(self.stage.folder, MANIFEST, manifest.to_json())

    def _require_lock(self) -> None:
        if not self._lock.is_held():
            raise TimeoutError("another build took the folder while this one was stalled")

    def _owned(self) -> set[str]:
        owned: set[str] = set()
        if size_of(self._hidden / _OWNED):
            owned = TypeAdapter(set[InnerPath]).validate_json((self._hidden / _OWNED).read_bytes())
        found, _ = read_manifest_to_replace(self.folder)
        if not found:
            return owned
        owned |= {file.path for file in found.files}
        return owned | {CARD} if is_card_of(found, self.folder) else owned

    def _already_there(self, files: list[File]) -> set[str]:
        problems = self.problems(self.folder, files)
        return {file.path for file, problem in zip(files, problems, strict=True) if not problem}

    def _keep_aside(self, paths: list[str], overwrite: bool) -> None:
        """Without a manifest, nothing says that corpusforge wrote these."""
        folder = self.folder
        kept = next(old for n in count(1) if not (old := folder / f"old-{n}").exists())
        if not overwrite:
            raise CorpusforgeError(
                f"{folder} has no {MANIFEST}, and its {paths[0]} is not what this build writes: "
                f"give --overwrite to move such files to {kept}, or give -o another folder"
            )
        map_requests(folder, lambda path: move(folder / path, kept / path), paths)


def _remains(folder: Location) -> set[str]:
    """The files that are named as a dataset's are."""
    paths = [*names_in(folder), *paths_in(folder, ["corpus", "train", "validation"])]
    return {
        p
        for p in paths
        if p in (TOKENIZER, TOKENIZER_CONFIG, TOKENS, WORDS) or _NUMBERED.fullmatch(p)
    }


def _subfolders(paths: Collection[str]) -> set[str]:
    return {path.rpartition("/")[0] for path in paths}


def _listing(folder: Location, paths: Collection[str]) -> set[str]:
    """All that is in the subfolders that would hold these paths."""
    return {
        f"{subfolder}/{name}".removeprefix("/")
        for subfolder in _subfolders(paths)
        for name in names_in(folder / subfolder)
    }


def require_free(folder: Location) -> None:
    """Refuse a folder that holds something other than a dataset, finished or not."""
    if folder.is_file():
        raise CorpusforgeError(f"{folder} is a file: give -o a new or empty folder")
    if (folder / MANIFEST).exists():
        read_manifest_to_replace(folder)
    elif folder.exists() and not (folder / WORKSPACE).is_dir():
        if len({path.partition("/")[0] for path in _remains(folder)}) > 2:
            return  # a dataset that lost its manifest
        for name in names_in(folder):
            if name not in (".DS_Store", "lost+found", WORKSPACE):
                raise CorpusforgeError(
                    f"{folder} holds {name}, which corpusforge did not write: give -o a new or "
                    "empty folder"
                )


@contextmanager
def open_workspace(folder: Location, request: str, problems: Problems) -> Iterator[Workspace]:
    """Lock the folder. Afterwards, remove what was made for a build that did no work."""
    hidden = folder / WORKSPACE
    lock: DiskLock | Lease
    if isinstance(hidden, Path):
        created: list[Location] = [path for path in hidden.parents if not path.exists()]
        lock = DiskLock(hidden)
    else:
        created, lock = [], Lease(hidden)
    if not lock.acquire():
        raise CorpusforgeError(f"another build is writing to {folder}: wait for it")
    workspace = Workspace(folder, request, lock, problems)
    try:
        if isinstance(workspace.stage.folder, Path):
            workspace.stage.folder.mkdir(exist_ok=True)
        else:
            _require_publishing(workspace.stage.folder)
        with giving_up_on_interrupt():
            yield workspace
    finally:
        with suppress(OSError):
            if lock.is_held() and not workspace.stage.receipts():
                remove_tree(workspace.stage.folder)
        lock.release()
        with suppress(OSError):  # stops at the first folder that is not empty
            for path in hidden, *created:
                path.rmdir()


def _require_publishing(stage: Url) -> None:
    """Try now what publishing will need, and not after all the work."""
    trial, name = stage / "trial", "copy"
    try:
        trial.write_bytes(b"corpusforge tries the store\n")
        move(trial, stage / "tried" / name)
        if name not in names_in(stage / "tried"):
            raise OSError("a new file is not listed at once")
        remove_tree(stage / "tried")
    except TimeoutError:
        raise
    except OSError as error:
        raise CorpusforgeError(
            f"cannot publish to {redact(stage.root)} ({' '.join(redact(str(error)).split())}): "
            "allow objects to be written, copied, listed and deleted there, or build into a "
            "folder and upload it"
        ) from None
