"""Refusing a mixture in which one folder trains on what another holds out."""

from collections.abc import Mapping
from functools import cache
from itertools import permutations
from typing import NamedTuple

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import UInt64s
from corpusforge.storage.location import Location
from corpusforge.store.manifest import DIGEST_MODULUS, Corpus, Manifest
from corpusforge.store.ranges import PartIndex, open_part
from corpusforge.store.verdicts import DocumentStatus
from corpusforge.text.tokenizer_config import TOKENIZER

_MOST_DOCUMENTS, _MOST_PARTS = 10_000_000, 8192
_LEAST_OVERLAP = 0.02  # of the smaller corpus; unrelated ones share a little boilerplate


def require_no_leak(folders: Mapping[str, tuple[Manifest, Location]]) -> None:
    """Refuse a mixture, given by its folders' names, that trains on some of its validation."""
    sides = cache(lambda name: _read_sides(*folders[name]))
    for name, other in permutations(folders, 2):
        holder, trainer = folders[name][0], folders[other][0]
        if "validation" not in holder.counts or not (why := _why_split_apart(holder, trainer)):
            continue
        is_cut_alike = holder.recipe.input.documents == trainer.recipe.input.documents
        if (held := sides(name)) and (trained := sides(other)):
            leaks = _holds_out_some(held, trained) or (
                not is_cut_alike and _overlap(holder, trainer)
            )
        else:
            leaks = _overlap(holder, trainer)
        if leaks:
            raise CorpusforgeError(
                f"{other} trains on documents that {name} holds out for validation, since they "
                f"share text and {why}: build both from one built folder, or build one folder "
                "from all the text"
            )


class _Sides(NamedTuple):
    """The distinct hashes of a folder's texts."""

    train: UInt64s
    validation: UInt64s


def _read_sides(manifest: Manifest, folder: Location) -> _Sides | None:
    """Return None if the corpus is not there, or too large to read whenever a run starts."""
    corpus = manifest.corpus
    if corpus.total("documents") > _MOST_DOCUMENTS or len(corpus.parts) > _MOST_PARTS:
        return None
    found: dict[str, list[UInt64s]] = {split: [] for split in _Sides._fields}
    for part in corpus.parts:
        try:
            with open_part(folder / part.path) as stream:
                index = PartIndex.read(stream)
        except OSError:
            return None
        verdicts = DocumentStatus.of(index, manifest.holdout, folder, part.verdicts)
        for split, hashes in found.items():
            hashes.append(index.hashes[verdicts.in_split(split) & (np.diff(index.offsets) > 0)])
    return _Sides(*(np.unique(np.concatenate(hashes)) for hashes in found.values()))


def _holds_out_some(holder: _Sides, trainer: _Sides) -> bool:
    leaked = len(np.intersect1d(holder.validation, trainer.train, assume_unique=True))
    share = len(holder.validation) / max(len(holder.validation) + len(holder.train), 1)
    return leaked > _LEAST_OVERLAP * min(len(holder.validation), share * len(trainer.train))


def _why_split_apart(holder: Manifest, trainer: Manifest) -> str | None:
    """Return how a text that both have could be held out by the first alone, if it could."""
    held, kept = holder.holdout, trainer.holdout
    is_same = _digest(holder, "digest") == _digest(trainer, "digest")
    if kept.share < held.share and not kept.has_exceptions:
        return f"hold out {kept.share * 100:g}% and {held.share * 100:g}% of it"
    if is_same and _digest(holder, "held_out_digest") == _digest(trainer, "held_out_digest"):
        return None
    if kept.has_exceptions or held.has_exceptions:
        return "took their validation from different inputs"
    if kept.by != held.by:
        return "were split by different releases"
    if held.by == "ids" and holder.side_file(TOKENIZER) != trainer.side_file(TOKENIZER):
        return "have different tokenizers"
    if not is_same and holder.recipe.input.documents != trainer.recipe.input.documents:
        return "cut it into documents differently"
    limit = int(held.share * 2**64)
    if any(int(common, 16) < limit for common in set(kept.common) - set(held.common)):
        return "only one has so many copies of a document that it trains on them"
    return None


def _digest(manifest: Manifest, digest: str) -> int:
    return manifest.corpus.total(digest) % DIGEST_MODULUS


def _overlap(one: Manifest, other: Manifest) -> bool:
    """Return whether two folders share text, as far as their manifests tell."""
    if _digest(one, "digest") == _digest(other, "digest"):
        return True
    is_read_alike = one.recipe.input.text_field == other.recipe.input.text_field
    if is_read_alike and _share_files(one.corpus, other.corpus):
        return True
    samples = [set(manifest.corpus.sample.split()) for manifest in (one, other)]
    return len(samples[0] & samples[1]) > _LEAST_OVERLAP * min(map(len, samples))


def _share_files(*corpora: Corpus) -> bool:
    """Return whether two corpora were read in good part from the same files.

    A checksum of blocks cannot be compared with an earlier release's, so there sizes decide.
    """
    files = [
        {(str(file.get("xxh3_128") or file.get("version")), int(file["size"])) for file in c.inputs}
        for c in corpora
    ]
    one, other = ({size for name, size in own if name.startswith("blocks:")} for own in files)
    by_size = one ^ other
    ours, theirs = ({(size in by_size or name, size) for name, size in own} for own in files)
    shared, *sizes = (sum(size for _, size in own) for own in (ours & theirs, ours, theirs))
    return shared > _LEAST_OVERLAP * min(sizes)
