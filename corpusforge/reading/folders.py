"""Where a dataset's files come from. Each is checked against the manifest before it is read."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from corpusforge.errors import CorpusforgeError
from corpusforge.store.files import File
from corpusforge.store.manifest import TOKENIZER, read_manifest
from corpusforge.store.tokenizers import stored_tokenizer
from corpusforge.text.comparing import difference
from corpusforge.text.tokenizer import Tokenizer


class Folder:
    """A built folder on this machine."""

    mapped_shards = 8192  # Linux allows a process 65,530 maps

    def __init__(self, path: Path) -> None:
        self.name, self.manifest = str(path), read_manifest(path)
        self.path = path.absolute()
        self._checked: dict[str, tuple[int, ...]] = {}

    def require(self, files: Iterable[File]) -> None:
        """Fail now for a file that is missing or has the wrong size."""
        for file in files:
            path = self.path / file.path
            if not path.is_file() or path.stat().st_size != file.size:
                file.checked(self.path)

    @contextmanager
    def holding(self, file: File) -> Iterator[Path]:
        """The file's path. Its checksum is computed once, and again if it is written to."""
        self.require([file])
        status = (self.path / file.path).stat()
        if self._checked.get(file.path) != (version := (status.st_ino, *self.version(status))):
            file.checked(self.path)
            self._checked[file.path] = version
        yield self.path / file.path

    @property
    def tokenizer(self) -> Tokenizer:
        return stored_tokenizer(self.path, self.manifest)

    def version(self, status: os.stat_result) -> tuple[int, ...]:
        """What changes when a file is written to."""
        return status.st_size, status.st_mtime_ns

    def fetch_ahead(self, files: Sequence[File]) -> None:
        """These will be read soon. A local folder has nothing to do about that."""


def widest_folder(folders: Sequence[Folder]) -> Folder:
    """Return the folder with the most tokens, if the others lack nothing but some added ones."""
    widest = max(folders, key=lambda folder: folder.manifest.vocabulary_size)
    others = {folder.manifest.side_file(TOKENIZER).xxh3_128: folder for folder in folders}
    del others[widest.manifest.side_file(TOKENIZER).xxh3_128]
    for other in others.values():
        if why := difference(widest.tokenizer, other.tokenizer, "steps"):
            raise CorpusforgeError(
                f"{widest.name} and {other.name} have different tokenizers ({why}): build both "
                "with the same --tokenizer"
            )
    return widest
