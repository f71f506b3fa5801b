"""Refusing a mixture in which one folder trains on what another holds out."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, permutations, product

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import UInt64s, distinct, ranges
from corpusforge.storage.location import Location
from corpusforge.store.corpus import view_buffer
from corpusforge.store.identity import Identifier
from corpusforge.store.identity_files import read_held_out, read_trained
from corpusforge.store.manifest import DIGEST_MODULUS, Corpus, Manifest
from corpusforge.store.tokenizers import stored_tokenizer
from corpusforge.store.verdicts import DocumentStatus
from corpusforge.text.comparing import difference
from corpusforge.text.tokenizer_config import TOKENIZER

_MOST_DECODED = 10_000_000  # documents of an earlier release's folder, whenever a run starts
_ADVICE = "build one folder from all the text, and the others from that with --where or --sample"


def require_no_leak(folders: Mapping[str, tuple[Manifest, Location]]) -> None:
    """Refuse a mixture, given by its folders' names, that trains on some of its validation."""
    members = [_Member(name, *folder) for name, folder in folders.items()]
    holders = [own for own in members if "validation" in own.manifest.counts]
    if not (holders and members[1:]):
        return
    if all(own.is_earlier and own.has_rule_of(members[0]) for own in members):
        known = []
    else:
        known = [own for own in members if own.has_identities]
    for (holder, trainer), count in _count_leaks(known).most_common(1):
        raise CorpusforgeError(
            f"{trainer} trains on {count:,} of the documents that {holder} holds out for "
            f"validation: {_ADVICE}"
        )
    # Identities settle it for folders that are cut and tokenised alike, so those are not paired.
    alike = defaultdict[object, list[_Member]](list)
    for own in members:
        cut = own.manifest.recipe.input.documents, own.manifest.side_file(TOKENIZER).xxh3_128
        alike[cut if own in known else own].append(own)
    pairs = (product(ones, others) for ones, others in permutations(alike.values(), 2))
    for one, other in chain.from_iterable(pairs):
        if (
            one.shares_input(other)
            and "validation" in one.manifest.counts
            and (why := one.why_apart(other))
        ):
            raise CorpusforgeError(
                f"{other.name} trains on documents that {one.name} holds out for validation, since "
                f"they read the same input and {why}: {_ADVICE}"
            )


def _count_leaks(members: list["_Member"]) -> Counter[tuple[str, str]]:
    """Return how many identities each folder holds out that each other trains on.

    Folders that were split by one rule hold out only identities below all that they train on, and
    then no file is read.
    """
    floor, leaks = min((own.bounds[1] for own in members), default=0), Counter[tuple[str, str]]()
    holders = [m for m in members if "validation" in m.manifest.counts and m.bounds[0] >= floor]
    found = [own.held_out() for own in holders]
    if not any(map(len, found)):
        return leaks
    order = np.argsort(held := np.concatenate(found))
    held, owners = held[order], np.repeat(np.arange(len(found)), list(map(len, found)))[order]
    for trainer in members:
        if holders != [trainer]:
            hits = [np.empty(0, np.int64)]
            for run in trainer.trained(int(held[-1])):
                hits.append(ranges(held.searchsorted(run), held.searchsorted(run, "right")))
            counts = np.bincount(owners[distinct(np.concatenate(hits))]).tolist()
            pairs = zip(holders, counts, strict=False)
            leaks += Counter(
                {(own.name, trainer.name): n for own, n in pairs if own is not trainer}
            )
    return leaks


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

    @cached_property
    def has_identities(self) -> bool:
        """Whether they are recorded, or can be had from a `corpus/` on this machine."""
        corpus = self.manifest.corpus
        if not self.is_earlier or not self.folder.path or corpus.total("documents") > _MOST_DECODED:
            return not self.is_earlier
        return all(
            (self.folder / file.path).is_file() for file in (*corpus.parts, *corpus.verdicts)
        )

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
        identifier = Identifier.of(stored_tokenizer(self.folder, manifest), manifest.recipe.text)
        for file in manifest.corpus.parts:
            part = view_buffer(file.checked(self.folder).read_buffer())
            status = DocumentStatus.of(part, manifest.holdout, self.folder, file.verdicts)
            identities = identifier.of_part(part)
            for split, own in found.items():
                own.append(identities[status.in_split(split) & (np.diff(part.offsets) > 0)])
        return {split: distinct(np.concatenate(own)) for split, own in found.items()}

    @cached_property
    def _digests(self) -> list[int]:
        total = self.manifest.corpus.total
        return [total(digest) % DIGEST_MODULUS for digest in ("digest", "held_out_digest")]

    @cached_property
    def _sizes(self) -> set[int | str]:
        return {file["size"] for file in self.manifest.corpus.inputs}

    def has_rule_of(self, other: "_Member") -> bool:
        """Return whether both put any document on the same side."""
        kinds = {p.is_identified for own in (self, other) for p in own.manifest.corpus.parts}
        rule = self.manifest.holdout
        return rule == other.manifest.holdout and not rule.has_exceptions and len(kinds) == 1

    def shares_input(self, other: "_Member") -> bool:
        """Return whether both have the very same documents, or read the same text of a file."""
        if self._digests[0] == other._digests[0]:
            return True
        ours, theirs = self.manifest, other.manifest
        return (
            not self._sizes.isdisjoint(other._sizes)
            and ours.recipe.input.text_field == theirs.recipe.input.text_field
            and _share_files(ours.corpus, theirs.corpus)
        )

    def why_apart(self, other: "_Member") -> str | None:
        """Return how a text of both may be on different sides, where identities cannot show it."""
        ours, theirs = self.manifest, other.manifest
        if self._digests == other._digests and theirs.holdout.holds_any:
            return None
        if (
            self._digests[0] != other._digests[0]
            and ours.recipe.input.documents != theirs.recipe.input.documents
        ):
            return "cut it into documents differently"
        if ours.side_file(TOKENIZER) != theirs.side_file(TOKENIZER) and difference(
            stored_tokenizer(self.folder, ours), stored_tokenizer(other.folder, theirs), "ids"
        ):
            return "have different tokenizers"
        if (self.has_identities and other.has_identities) or self.has_rule_of(other):
            return None
        return "were split by different rules or releases"


def _share_files(*corpora: Corpus) -> bool:
    """Return whether two corpora read any file that is the same.

    A checksum of blocks cannot be compared with an earlier release's, so there sizes decide.
    """
    files = [
        {(str(file.get("xxh3_128") or file.get("version")), int(file["size"])) for file in c.inputs}
        for c in corpora
    ]
    one, other = ({size for name, size in own if name.startswith("blocks:")} for own in files)
    by_size = one ^ other
    ours, theirs = (
        {(size in by_size or name, size) for name, size in own if size} for own in files
    )
    return not ours.isdisjoint(theirs)
