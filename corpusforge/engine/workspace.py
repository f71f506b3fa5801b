"""Building into a folder without harming what it holds.

All work goes to DIR/.corpusforge/REQUEST/, each finished job with its result. Only when all of it
is there are the files moved into place, the manifest last. Any step can be cut off and run again.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import count

from pydantic import TypeAdapter

from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.results import Staging
from corpusforge.storage.location import Location
from corpusforge.storage.lock import IsHeld, locked
from corpusforge.storage.publish import move_files, require_empty, require_publishing
from corpusforge.storage.retry import giving_up_on_interrupt, unreadable_as_os_error
from corpusforge.store.card import CARD, dataset_card, is_card_of, set_aside
from corpusforge.store.files import File, InnerPath, write_bytes
from corpusforge.store.manifest import (
    MANIFEST,
    WORKSPACE,
    Manifest,
    read_manifest,
    read_manifest_to_replace,
)
from corpusforge.store.side_files import TOKENS, WORDS
from corpusforge.store.subfolders import flat, flat_path, paths_in
from corpusforge.text.tokenizer_config import TOKENIZER, TOKENIZER_CONFIG

_OWNED = "owned.json"  # while files are being moved, the list of all that corpusforge wrote
_NUMBERED = re.compile(r"\w+/(\d+/)?[a-z_]+(-\d+)*-\d{5,}\.(arrow|bin)")

FindDamage = Callable[[Location, list[File]], dict[str, str]]  # `find_damage`, on the workers


class Workspace:
    """A locked output folder, and the staging folder in it at which one build writes."""

    def __init__(self, folder: Location, request: str, is_held: IsHeld, damage: FindDamage) -> None:
        self.folder, self._hidden, self._is_held = folder, folder / WORKSPACE, is_held
        self.staging, self.damage = Staging(self._hidden / request), damage

    def resume_publishing(self) -> Manifest | None:
        """Finish a run that was cut off while it moved its files, if there was one."""
        staging = self.staging.folder
        try:
            manifest = read_manifest(staging)
        except CorpusforgeError:  # there is none, or its upload was cut off
            return None
        moved = self._unstaged(manifest)
        there = [file for file in manifest.files if file.path in moved]
        staged = [flat(file) for file in manifest.files if file.path not in moved]
        if self.damage(self.folder, there) or self.damage(staging, staged):
            (staging / MANIFEST).remove()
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
        staged = _listing(self.staging.folder, [flat_path(file.path) for file in manifest.files])
        return {file.path for file in manifest.files if flat_path(file.path) not in staged}

    def _replace(self, manifest: Manifest, overwrite: bool, moved: set[str]) -> None:
        """Remove the old dataset and move the new one in, but for what is `moved` already."""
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
        write_bytes(self.staging.folder, _OWNED, json.dumps(sorted(owned | new)).encode())
        # An upload in its place could stop half way.
        (self.staging.folder / _OWNED).move_to(self._hidden / _OWNED)
        self._stage_manifest(manifest)
        (folder / MANIFEST).remove()
        folder.map(lambda path: (folder / path).remove(), owned - new)
        emptied = _subfolders(owned) | _subfolders(set(map(flat_path, owned)))
        for subfolder in sorted(emptied - _subfolders(new), reverse=True):
            (folder / subfolder).remove_if_empty()
        self.move_in(new - moved)
        for entry in (self._hidden / name for name in self._hidden.names()):
            if entry != self.staging.folder and entry.is_dir():  # another request's work
                entry.remove_tree()
        self.move_in([MANIFEST])
        self.discard()

    def amend(self, manifest: Manifest) -> None:
        """Replace the manifest with one that lists the same files."""
        self._stage_manifest(manifest)
        is_unedited = is_card_of(read_manifest(self.folder), self.folder)
        self.move_in([CARD, MANIFEST] if is_unedited else [MANIFEST])

    def move_in(self, paths: Collection[str]) -> None:
        self._require_lock()
        move_files(self.staging.folder, self.folder, {flat_path(path): path for path in paths})

    @contextmanager
    def working(self) -> Iterator[None]:
        """Discard the staged files after a user's mistake. Any other stop keeps finished jobs."""
        try:
            with unreadable_as_os_error():
                yield
        except CorpusforgeError:
            if self._is_held():
                self.discard()
            raise

    def discard(self) -> None:
        self.staging.folder.remove_tree()
        if (self.folder / MANIFEST).exists():
            (self._hidden / _OWNED).remove()

    def _stage_manifest(self, manifest: Manifest) -> None:
        write_bytes(self.staging.folder, CARD, dataset_card(manifest).encode())
        write_bytes(self.staging.folder, MANIFEST, manifest.to_json())

    def _require_lock(self) -> None:
        if not self._is_held():
            raise TimeoutError("another build took the folder while this one was stalled")

    def _owned(self) -> set[str]:
        """Return the paths that corpusforge wrote, and so may replace or remove."""
        owned: set[str] = set()
        if (status := (self._hidden / _OWNED).status()) and status.size:
            owned = TypeAdapter(set[InnerPath]).validate_json((self._hidden / _OWNED).read_bytes())
        found, _ = read_manifest_to_replace(self.folder)
        if not found:
            return owned
        owned |= {file.path for file in found.files}
        return owned | {CARD} if is_card_of(found, self.folder) else owned

    def _already_there(self, files: list[File]) -> set[str]:
        return {file.path for file in files} - self.damage(self.folder, files).keys()

    def _keep_aside(self, paths: list[str], overwrite: bool) -> None:
        """Move files to old-N/, since no manifest says that corpusforge wrote them."""
        folder = self.folder
        kept = next(old for n in count(1) if not (old := folder / f"old-{n}").exists())
        if not overwrite:
            raise CorpusforgeError(
                f"{folder} has no {MANIFEST}, and its {paths[0]} is not what this build writes: "
                f"give --overwrite to move such files to {kept}, or give -o another folder"
            )
        folder.map(lambda path: (folder / path).move_to(kept / path), paths)


def _remains(folder: Location) -> set[str]:
    """Return the files in a folder that are named as a dataset's are."""
    paths = [*folder.names(), *paths_in(folder, ["corpus", "identities", "train", "validation"])]
    return {
        p
        for p in paths
        if p in (TOKENIZER, TOKENIZER_CONFIG, TOKENS, WORDS) or _NUMBERED.fullmatch(p)
    }


def _subfolders(paths: Collection[str]) -> set[str]:
    return {path.rpartition("/")[0] for path in paths}


def _listing(folder: Location, paths: Collection[str]) -> set[str]:
    """Return all that is in the subfolders that would hold these paths."""
    return {
        f"{subfolder}/{name}".removeprefix("/")
        for subfolder in _subfolders(paths)
        for name in (folder / subfolder).names()
    }


def require_free(folder: Location) -> None:
    """Refuse a folder that holds something other than a dataset, finished or not."""
    if (folder / MANIFEST).exists():
        read_manifest_to_replace(folder)
    elif folder.exists() and not (folder / WORKSPACE).is_dir():
        lost_its_manifest = len({path.partition("/")[0] for path in _remains(folder)}) > 2
        if not lost_its_manifest:
            require_empty(folder, WORKSPACE, "which corpusforge did not write")


@contextmanager
def open_workspace(folder: Location, request: str, damage: FindDamage) -> Iterator[Workspace]:
    """Lock the folder. Afterwards, remove what was made for a build that did no work."""
    with locked(folder / WORKSPACE, "build", folder) as is_held:
        workspace = Workspace(folder, request, is_held, damage)
        staging = workspace.staging.folder
        try:
            if staging.path:
                staging.path.mkdir(exist_ok=True)
            else:
                require_publishing(staging)
            with giving_up_on_interrupt():
                yield workspace
        finally:
            with suppress(OSError):
                if is_held() and not workspace.staging.finished_jobs():
                    staging.remove_tree()
