"""The stage that records which documents are in each split, and counts the copies among them."""

from dataclasses import dataclass

import numpy as np

from corpusforge.dedup.initial_split import PART_READER
from corpusforge.engine.choose import ChosenDocuments
from corpusforge.jobs.results import JobResult
from corpusforge.jobs.runner import Job, JobRunner
from corpusforge.kernels.arrays import UInt64s, distinct
from corpusforge.kernels.grouping import group_by_size
from corpusforge.kernels.randomness import derive_key
from corpusforge.storage.location import Location
from corpusforge.store.corpus import view_buffer
from corpusforge.store.corpus_record import COUNTED_EXACTLY, Part
from corpusforge.store.holdout import Holdout
from corpusforge.store.identity import Identifier
from corpusforge.store.identity_files import write_identities
from corpusforge.store.manifest import IdentityFile
from corpusforge.store.ranges import PartIndex, open_part
from corpusforge.store.verdicts import DocumentStatus

_DOCUMENTS_PER_FILE = 1 << 20
_MOST_PARTS = 32  # in one job


class _Recorded(JobResult):
    """The identities of a run of parts."""

    file: IdentityFile
    copies: int  # within the run
    sample: str  # about one in `step` of its different identities, as hexadecimal bytes


def record_identities(
    chosen: ChosenDocuments, identifier: Identifier | None, runner: JobRunner
) -> tuple[list[IdentityFile], int]:
    """Return the files of identities, and how many documents are copies of an earlier one.

    In a large corpus, the copies that lie in different files are counted for a sample.
    """
    least = _DOCUMENTS_PER_FILE // _MOST_PARTS
    runs = list(
        group_by_size(chosen.corpus.parts, lambda p: max(p.documents, least), _DOCUMENTS_PER_FILE)
    )
    step = -(-chosen.corpus.total("documents") // COUNTED_EXACTLY)
    work = _Record(chosen.folder, runner.folder, chosen.holdout, identifier, step * (len(runs) > 1))
    paths = [f"identities/part-{number:05}.bin" for number in range(len(runs))]
    name = f"identities-{derive_key(repr(chosen.holdout)):x}"
    jobs = [
        Job((path, parts), f"{name}-{number}", path)
        for number, (path, parts) in enumerate(zip(paths, runs, strict=True))
    ]
    results = runner.run("Recording the split", work, jobs, PART_READER, _Recorded)
    sample = np.frombuffer(bytes.fromhex("".join(own.sample for own in results)), np.uint64)
    copies = sum(own.copies for own in results) + step * (len(sample) - len(distinct(sample)))
    return [own.file for own in results], min(copies, chosen.corpus.total("documents"))


@dataclass(frozen=True)
class _Record:
    """The job that writes one file of identities. It reads no tokens, but for an old part's."""

    source: Location
    folder: Location
    holdout: Holdout
    identifier: Identifier | None
    step: int  # 0 if no sample is needed

    def __call__(self, job: tuple[str, list[Part]]) -> _Recorded:
        path, parts = job
        sides = [np.concatenate(own) for own in zip(*map(self._sides, parts), strict=True)]
        held, trained = map(distinct, sides)
        both = np.append(held, trained)
        return _Recorded(
            file=write_identities(self.folder, path, held, trained),
            copies=sum(map(len, sides)) - len(both),
            sample=both[both % np.uint64(self.step) == 0].tobytes().hex() if self.step else "",
        )

    def _sides(self, part: Part) -> list[UInt64s]:
        with open_part(place := self.source / part.path) as stream:
            index = PartIndex.read(stream)
        identities = index.id_hashes
        if self.identifier and not part.is_identified:
            identities = self.identifier.of_part(view_buffer(place.read_buffer()))
        status = DocumentStatus.of(index, self.holdout, self.source, part.verdicts)
        has_text = np.diff(index.offsets) > 0
        return [identities[status.in_split(side) & has_text] for side in ("validation", "train")]
