"""corpus/*.arrow: the documents as ids and marks, in input order."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from corpusforge.kernels.arrays import Array, Bools, Bytes, Columns, Lists, UInt64s
from corpusforge.storage.location import Location, on_disk
from corpusforge.store.corpus_record import DIGEST_MODULUS, Part, Removal
from corpusforge.store.files import map_arrow, view_arrow, write_arrow
from corpusforge.store.holdout import Hashed, Holdout
from corpusforge.text.buffers import Texts
from corpusforge.text.encoder import EncodedDocuments

ERASED = np.uint64(2**64 - 1)  # the `hash` of a document that was taken down
_FIELD = "field:"


class PartView(NamedTuple):
    """The columns of one part, as views of its file."""

    ids: Array
    marks: Bytes
    offsets: Array  # document d has tokens offsets[d]:offsets[d + 1]
    hashes: UInt64s
    id_hashes: UInt64s
    turn_labels: Lists
    fields: dict[str, Lists]  # the UTF-8 of those that are kept

    def removal(self, option: str, goes: Bools, missing: int = 0) -> Removal:
        """Return the count of these documents and their tokens, as taken away by an option."""
        tokens = int(np.diff(self.offsets)[goes].sum())
        return Removal(
            option=option,
            documents=int(goes.sum()),
            tokens=tokens,
            searched=len(goes),
            missing=missing,
        )


def view_part(path: Path) -> PartView:
    return _view(map_arrow(path))


def view_buffer(buffer: pa.Buffer) -> PartView:
    return _view(view_arrow(buffer))


def _view(batches: list[Columns]) -> PartView:
    [columns] = batches
    ids, marks, turns = (cast(Lists, columns[name]) for name in ("ids", "marks", "turn_labels"))
    hashes = cast(UInt64s, columns["hash"])
    id_hashes = cast(UInt64s, columns.get("ids_hash", hashes[:0]))
    kept = (name for name in columns if name.startswith(_FIELD))
    fields = {name.removeprefix(_FIELD): cast(Lists, columns[name]) for name in kept}
    return PartView(ids.values, marks.values, ids.offsets, hashes, id_hashes, turns, fields)


def write_part(
    folder: Location,
    path: str,
    documents: EncodedDocuments,
    identities: UInt64s,
    validation: float,
    fields: Mapping[str, Texts],
) -> Part:
    """Write the documents as one part, and count them for this share of `validation`."""
    ids, offsets, turn_labels = documents.ids, documents.offsets, documents.turn_labels
    view = PartView(ids, documents.marks, offsets, documents.hashes, identities, turn_labels, {})
    columns: Columns = {
        "ids": Lists(ids, offsets),
        "marks": Lists(documents.marks, offsets),
        "hash": documents.hashes,
        "turn_labels": turn_labels,
        "ids_hash": identities,
    }
    for name, (data, bounds) in sorted(fields.items()):
        columns[_FIELD + name] = Lists(data[: bounds[-1]], bounds)
    file = write_arrow(folder, path, [columns])
    assert file is not None
    return Part(
        **dict(file),
        documents=len(documents.hashes),
        tokens=len(documents.ids),
        empty_documents=int((np.diff(documents.offsets) == 0).sum()),
        characters=documents.characters,
        lost_characters=documents.lost_characters,
        is_identified=True,
        **count_splits_by(Holdout(share=validation), view),
    )


def reuse_part(part: Part, source: Location, target: Location) -> None:
    """Put a part of the built folder `source` into another, sharing its disk space if possible."""
    original = source / part.path
    with target.writing() as partial:
        original.copy_to(partial)
        if part.problem_at(on_disk(partial)):
            part.checked(source)
            raise OSError(f"{original} was damaged in transfer")


def count_splits_by(holdout: Holdout, part: Hashed) -> dict[str, Any]:
    return count_splits(part, holdout.holds(part), np.ones(len(part.hashes), np.bool_))


def count_splits(part: Hashed, held_out: Bools, kept: Bools) -> dict[str, Any]:
    """Return the fields of `Part` from which windows are planned: each split's size and digest."""
    lengths, hashes = np.diff(part.offsets), part.hashes
    used = kept & (lengths > 0)
    return {
        "digest": int(hashes[used].sum()) % DIGEST_MODULUS,
        "held_out_digest": int(hashes[used & held_out].sum()) % DIGEST_MODULUS,
        "held_out_tokens": int(lengths[used & held_out].sum()),
        "removed_tokens": int(lengths[~kept].sum()),
    }
