"""Refusing a mixture in which one folder trains on what another holds out."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, permutations, product

import numpy as np
import pyarrow as pa

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import UInt64s, distinct, ranges
from corpusforge.storage.location import Location
from corpusforge.store.corpus import view_buffer
from corpusforge.store.corpus_record import DIGEST_MODULUS
from corpusforge.store.identity import Identifier
from corpusforge.store.identity_files import read_held_out, read_trained
from corpusforge.store.manifest import Manifest
from corpusforge.store.tokenizers import stored_tokenizer
from corpusforge.store.verdicts import DocumentStatus
from corpusforge.text.comparing import difference
from corpusforge.text.tokenizer_config import TOKENIZER

_MOST_DECODED = 4 * 10**9  # bytes of an earlier release's corpus, which each start of a run reads
_ADVICE = "build one folder from all the text, and the others from that with --where or --sample"


def require_no_leak(folders: Mapping[str, tuple[Manifest, Location]]) -> None:
    """Refuse a mixture, given by its folders' names, that trains on some of its validation.

    The folders' identities decide. Where those of an earlier release's folder are needed, they are
    worked out from its corpus, or else the mixture is refused.
    """
    members = [_Member(name, *folder) for name, folder in folders.items()]
    if not (any(own.holds_out for own in members) and members[1:]):
        return
    _require_comparable(members)
    if len({own.split for own in members}) == 1:
        members = [own for own in members if not own.is_earlier]
    _require_disjoint(members)


def _require_comparable(members: list["_Member"]) -> None:
    """Refuse folders that made different documents of one text, which identities cannot match."""
    alike = defaultdict[object, list[_Member]](list)
    for own in members:
        alike[own.cut, own.manifest.side_file(TOKENIZER).xxh3_128].append(own)
    pairs = (product(ones, others) for ones, others in permutations(alike.values(), 2))
    for one, other in chain.from_iterable(pairs):
        if one.holds_out and (why := one.why_incomparable(other)):
            raise CorpusforgeError(
                f"{other.name} trains on documents that {one.name} holds out for validation, since "
                f"they read the same input and {why}: {_ADVICE}"
            )


def _require_disjoint(members: list["_Member"]) -> None:
    """Refuse a folder that trains on an identity which another holds out.

    Folders that were split by one rule hold out only identities below all that they train on, and
    then no file is read.
    """
    floor = min((own.bounds[1] for own in members), default=0)
    holders = [own for own in members if own.holds_out and own.bounds[0] >= floor]
    found = [own.held_out() for own in holders]
    if not any(map(len, found)):
        return
    order = np.argsort(held := np.concatenate(found))
    held, owners = held[order], np.repeat(np.arange(len(found)), list(map(len, found)))[order]
    for trainer in (own for own in members if holders != [own]):
        hits = [np.empty(0, np.int64)]
        for run in trainer.trained(int(held[-1])):
            hits.append(ranges(held.searchsorted(run), held.searchsorted(run, "right")))
        counts = np.bincount(owners[distinct(np.concatenate(hits))]).tolist()
        for holder, count in zip(holders, counts, strict=False):
            if count and holder is not trainer:
                raise CorpusforgeError(
                    f"{trainer.name} trains on {count:,} of the documents that {holder.name} "
                    f"holds out for validation: {_ADVICE}"
                )


@dataclass(eq=False)
class _Member:
    """One folder of a mixture."""

    name: str
    manifest: Manifest
    folder: Location

    @property
    def is_earlier(self) -> bool:
        """Whether a release that recorded no identities built it."""
        return not self.manifest.identities

    @property
    def holds_out(self) -> bool:
        return "validation" in self.manifest.counts

    @property
    def cut(self) -> tuple[str | None, str]:
        """The settings by which its input was cut into documents."""
        return self.manifest.recipe.input.documents, self.manifest.recipe.input.records

    @property
    def split(self) -> object:
        """A value that folders share only if they put any document on the same side."""
        rule, parts = self.manifest.holdout, self.manifest.corpus.parts
        kinds = frozenset(part.is_identified for part in parts)
        return self._digests if rule.has_exceptions or len(kinds) > 1 else (repr(rule), kinds)

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """No held-out identity is above the first, and none in training is below the second."""
        files = self.manifest.identities
        most = max((int(file.most_held_out, 16) for file in files), default=2**64)
        return most, min((int(file.least_trained, 16) for file in files), default=0)

    def held_out(self) -> UInt64s:
        if self.is_earlier:
            return self._decoded["validation"]
        files = [file for file in self.manifest.identities if file.held_out]
        found = self.folder.map(lambda file: read_held_out(self.folder, file), files)
        return distinct(np.concatenate([np.empty(0, np.uint64), *found]))

    def trained(self, most: int) -> Iterator[UInt64s]:
        """Yield runs of the training identities, which hold all of those up to `most`."""
        if self.is_earlier:
            yield self._decoded["train"]
        for file in self.manifest.identities:
            if int(file.least_trained, 16) <= most:
                yield from read_trained(self.folder, file, most)

    @cached_property
    def _decoded(self) -> dict[str, UInt64s]:
        manifest, found = self.manifest, {"train": list[UInt64s](), "validation": []}
        files = [*manifest.corpus.parts, *manifest.corpus.verdicts]
        if sum(file.size for file in files) > _MOST_DECODED:
            raise self._unknown("is too large to search at each start")
        if not all(self.folder.map(lambda file: (self.folder / file.path).is_file(), files)):
            raise self._unknown("is missing (fetch it first, or else build from the text)")
        identifier = Identifier.of(stored_tokenizer(self.folder, manifest), manifest.recipe.text)
        for file in manifest.corpus.parts:
            part = view_buffer(pa.py_buffer(file.read(self.folder)))
            status = DocumentStatus.of(part, manifest.holdout, self.folder, file.verdicts)
            identities = identifier.of_part(part)
            for split, own in found.items():
                own.append(identities[status.in_split(split) & (np.diff(part.offsets) > 0)])
        return {split: distinct(np.concatenate(own)) for split, own in found.items()}

    def _unknown(self, why: str) -> CorpusforgeError:
        return CorpusforgeError(
            f"this mixture cannot be checked for leaks, since corpusforge "
            f"{self.manifest.corpusforge} did not record the documents of {self.name}, and its "
            f"corpus/ {why}. Mix the folder that `corpusforge build RECIPE "
            f"{shlex.quote(str(self.folder))} -o DIR` makes, which has the same split"
        )

    @cached_property
    def _digests(self) -> tuple[int, int]:
        """A digest of all its documents, and one of those that it holds out."""
        total = self.manifest.corpus.total
        return total("digest") % DIGEST_MODULUS, total("held_out_digest") % DIGEST_MODULUS

    def why_incomparable(self, other: "_Member") -> str | None:
        """Return why a text that both have read may have two identities, if it may."""
        ours, theirs = self.manifest, other.manifest
        if self._digests == other._digests and theirs.holdout.holds_any:
            return None
        if self._digests[0] != other._digests[0]:
            is_same_field = ours.recipe.input.text_field == theirs.recipe.input.text_field
            if not (is_same_field and ours.corpus.shares_a_file(theirs.corpus)):
                return None
            if self.cut != other.cut:
                return "cut it into documents differently"
        tokenizers = stored_tokenizer(self.folder, ours), stored_tokenizer(other.folder, theirs)
        return "have different tokenizers" if difference(*tokenizers, "ids") else None
