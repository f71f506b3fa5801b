"""The Hub allows 10,000 entries in a folder, so a fuller one is published as subfolders.

Jobs know nothing of that: they write each file under its flat path.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeVar

from corpusforge.storage.location import Location
from corpusforge.store.corpus_record import Corpus
from corpusforge.store.files import File
from corpusforge.store.manifest import Manifest

SomeFile = TypeVar("SomeFile", bound=File)

MOST_ENTRIES = 9000


def flat_path(path: str) -> str:
    """Return a path without its numbered subfolder: train/003/a.arrow gives train/a.arrow."""
    folder, *_, name = path.split("/") if "/" in path else ("", path)
    return f"{folder}/{name}".removeprefix("/")


def flat(file: SomeFile) -> SomeFile:
    return file.model_copy(update={"path": flat_path(file.path)})


def paths_in(folder: Location, subfolders: Iterable[str]) -> Iterator[str]:
    """Yield the path of all that is in these subfolders, and in their numbered ones."""
    for subfolder in subfolders:
        for name in (folder / subfolder).names() if (folder / subfolder).is_dir() else ():
            yield (path := f"{subfolder}/{name}")
            if name.isdigit():
                yield from paths_in(folder, [path])


def with_subfolders(manifest: Manifest) -> Manifest:
    """Return the manifest with the files of each overfull folder in numbered subfolders."""
    folders = defaultdict[str, list[str]](list)
    for file in manifest.files:
        folders[file.path.rpartition("/")[0]].append(file.path)
    moves = {
        path: path.replace("/", f"/{number // MOST_ENTRIES:03}/")
        for paths in folders.values()
        if len(paths) > MOST_ENTRIES
        for number, path in enumerate(paths)
    }

    def moved(file: SomeFile) -> SomeFile:
        return file.model_copy(update={"path": moves.get(file.path, file.path)})

    def with_parts_moved(corpus: Corpus) -> Corpus:
        parts = [
            moved(part).model_copy(update={"verdicts": part.verdicts and moved(part.verdicts)})
            for part in corpus.parts
        ]
        return corpus.model_copy(update={"parts": parts})

    pairs = {task: with_parts_moved(own) for task, own in manifest.pair_corpora.items()}
    corpus, shards = with_parts_moved(manifest.corpus), list(map(moved, manifest.shards))
    update = {"corpus": corpus, "pair_corpora": pairs, "shards": shards}
    return manifest.model_copy(
        update=update | {"identities": list(map(moved, manifest.identities))}
    )
