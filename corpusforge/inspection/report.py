"""All findings for a built folder, and some of its rows."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from corpusforge.inspection import shapes
from corpusforge.inspection.batches import batch_findings
from corpusforge.inspection.corpus import corpus_findings, sample_documents, split_findings
from corpusforge.inspection.corruption import corruption_findings, noise_findings
from corpusforge.inspection.decoding import DecodedRow, decode
from corpusforge.inspection.denoising import denoising_findings
from corpusforge.inspection.findings import Finding
from corpusforge.inspection.infilling import infilling_findings
from corpusforge.inspection.labels import label_findings
from corpusforge.inspection.overlap import shared_passages
from corpusforge.inspection.removals import Pair, removed_pairs
from corpusforge.inspection.sample import Sample
from corpusforge.inspection.selection import selection_findings
from corpusforge.inspection.sources import source_findings, trace
from corpusforge.inspection.text_infilling import text_infilling_findings
from corpusforge.inspection.unit_rates import unit_rate_findings
from corpusforge.inspection.units import unit_findings
from corpusforge.reading.dataset import Dataset
from corpusforge.reading.folders import Folder
from corpusforge.report.summary import summarise
from corpusforge.report.wording import counted
from corpusforge.storage.location import Place
from corpusforge.store.manifest import Manifest
from corpusforge.store.origins import count_by_source


@dataclass(frozen=True)
class ReportSection:
    """The findings and decoded rows of one task in one split.

    A folder without rows has the one split "corpus", whose rows are documents and shards parts.
    """

    split: str
    task: str
    rows: int
    rows_read: int
    shards: int
    shards_read: int
    findings: list[Finding]
    examples: list[DecodedRow]

    @property
    def title(self) -> str:
        return self.split.capitalize() + ("" if self.task == "main" else f": {self.task}")

    @property
    def nouns(self) -> tuple[str, str]:
        return ("document", "part") if self.split == "corpus" else ("row", "shard")

    @property
    def reach(self) -> str:
        rows, shards = map(counted, (self.rows, self.shards), self.nouns)
        if self.rows_read == self.rows:
            return f"read all of its {rows}"
        return f"read {self.rows_read:,} of {rows}, from {self.shards_read} of {shards}"


@dataclass(frozen=True)
class Report:
    """What `inspect` found in a built folder."""

    files: Folder
    sections: list[ReportSection]
    pairs: list[Pair]

    @property
    def manifest(self) -> Manifest:
        return self.files.manifest

    @property
    def name(self) -> str:
        """The last step of the folder's path or URL."""
        return Path(os.path.realpath(self.files.name)).name

    @property
    def summary(self) -> list[tuple[str, str]]:
        return summarise(self.manifest) + [line for pair in self.pairs for line in pair.lines]

    @property
    def failures(self) -> list[str]:
        return [
            f"{section.title.lower()}, {finding.name}"
            for section in self.sections
            for finding in section.findings
            if finding.verdict == "off"
        ]

    @property
    def conclusion(self) -> str:
        verdicts = [finding.verdict for section in self.sections for finding in section.findings]
        checks = verdicts.count("ok") + verdicts.count("off")
        rows = counted(
            sum(section.rows_read for section in self.sections), self.sections[0].nouns[0]
        )
        if failures := self.failures:
            return f"Off: {len(failures)} of {checks} checks on {rows} ({'; '.join(failures)})."
        looks = f" Worth a look: {verdicts.count('look')}." if "look" in verdicts else ""
        passed = "The only check passes" if checks == 1 else f"All {checks} checks pass"
        return f"{passed} on {rows}.{looks}"

    def with_examples(self, count: int) -> Self:
        return replace(
            self, sections=[replace(s, examples=s.examples[:count]) for s in self.sections]
        )

    def as_json(self) -> dict[str, Any]:
        """Return what `corpusforge inspect --json` prints.

        Beside `ok`, `rows_read` and `sections`, it has the build's `recipe`, `counts` and `notes`.
        `empty_documents`, `sources`, `copies`, `benchmarks` and `removed_examples` say what was
        removed.
        """
        built = self.manifest.model_dump(mode="json", include={"recipe", "counts", "notes"})
        corpus = self.manifest.corpus
        return {
            "ok": not self.failures,
            "rows_read": sum(section.rows_read for section in self.sections),
            "empty_documents": corpus.total("empty_documents"),
            "sources": [c.model_dump(exclude={"gaps", "files"}) for c in count_by_source(corpus)],
            "copies": corpus.copies,
            "benchmarks": [benchmark.model_dump() for benchmark in corpus.benchmarks],
            "removed_examples": [
                pair.removed.as_json() | {"texts": pair.texts} for pair in self.pairs
            ],
            **built,
            "sections": [asdict(section) for section in self.sections],
        }


def inspect(
    folder: Place, examples: int = 0, seed: int = 0, plugins: Sequence[type] = ()
) -> Report:
    """Sample each task of each split, and decode so many `examples` of each."""
    files = Folder(folder)
    manifest, sections = files.manifest, []
    if not manifest.recipe.all_tasks:
        read, corpus = sample_documents(files), manifest.corpus
        sizes = corpus.total("documents"), len(read.lengths), len(corpus.parts), read.parts_read
        sections = [ReportSection("corpus", "main", *sizes, [*corpus_findings(manifest, read)], [])]
    stored = {(shard.split, shard.task) for shard in manifest.shards}
    for task in manifest.recipe.all_tasks:
        train = None
        for split in "train", "validation":
            if (split, task) not in stored:
                continue
            data = Dataset(files, split, task, plugins=plugins)
            sample, decoded = Sample(data, seed), []
            findings = [shapes.structure(sample)]
            if findings[0].verdict == "ok":
                findings += _findings(sample, train)
                is_first_task = task == next(iter(manifest.recipe.all_tasks))
                if split == "validation" and is_first_task and files.has_corpus:
                    findings += split_findings(manifest, sample_documents(files))
                train, decoded = sample, decode(sample, examples)
            sizes = len(data), len(sample), len(data.shards), sample.shards_read
            sections.append(ReportSection(split, task, *sizes, findings, decoded))
    return Report(files, sections, removed_pairs(files))


def _findings(sample: Sample, train: Sample | None) -> Iterator[Finding]:
    yield from (shapes.lengths(sample), shapes.padding(sample))
    unknown = sample.sums(sample.true_ids == sample.unknown_id, sample.ids)
    yield shapes.unknown_tokens(unknown, sample.lengths, sample.recipe)
    if corruption := sample.spec.corruption:
        if corruption.uses_select and sample.recipe.select and sample.has_targets:
            yield from selection_findings(sample, sample.recipe.select)
        if sample.has_targets:
            yield from unit_rate_findings(sample)
        if corruption.fates and sample.has_targets and corruption.objective != "seq2seq":
            yield from corruption_findings(sample, corruption.fates)
        if corruption.noise_rates:
            yield from noise_findings(sample, *corruption.noise_rates)
        if corruption.denoising:
            yield from denoising_findings(sample, corruption.denoising)
        if corruption.text_infilling:
            yield from text_infilling_findings(sample, corruption.text_infilling)
    yield from label_findings(sample)
    traced = trace(sample)
    yield from source_findings(sample, traced)
    if traced and sample.spec.rows.infilling:
        yield from infilling_findings(sample, sample.spec.rows.infilling, traced)
    if sample.data.split == "train":
        yield from unit_findings(sample)
        yield from batch_findings(sample)
    if train:
        yield shared_passages(sample, train)
