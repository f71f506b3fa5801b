"""For the source `learned:`, spaCy tags a sample of the input, and a tagger is fitted to that."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import xxhash

from corpusforge.engine.inputs.built import BuiltInput
from corpusforge.engine.inputs.file_groups import Fetch, count_readers, slices_of
from corpusforge.engine.inputs.raw import RawInput
from corpusforge.jobs.memory import MB, long_text_memory
from corpusforge.jobs.results import JobResult
from corpusforge.jobs.runner import Job, JobRunner, WorkerPool
from corpusforge.kernels.arrays import Array
from corpusforge.storage.threads import interleave
from corpusforge.text.buffers import Texts, hash_texts
from corpusforge.text.records import Spans
from corpusforge.text.settings import Text
from corpusforge.units.annotator import Annotator
from corpusforge.units.passages import cut_passages
from corpusforge.units.sampling import Sample
from corpusforge.units.tagger import Tagger, agreement

_JOB_BYTES = 1 << 15  # about a second of spaCy
_HELD_OUT = 10  # one passage in so many measures the agreement, and is not learned from
_POOR_AGREEMENT = 0.7


class _TaggedPassages(JobResult):
    """What spaCy found in some of the sample: by kind of unit, the starts and the stops."""

    spans: dict[str, list[list[int]]]


def with_tagger(own: RawInput | BuiltInput, runner: JobRunner) -> RawInput | BuiltInput:
    """Return the input with a tagger in spaCy's place, if it asks for one and exceeds the sample.

    The tagger depends only on the text and the pipeline, so a rerun or a repair learns it anew.
    """
    if isinstance(own, BuiltInput) or not own.annotator.to_learn:
        return own
    size = max(1, round(own.text.sample_mb * MB))
    sample, total = _draw_sample(own, size, runner.pool)
    if total <= size:
        return own
    spans = _tag_by_spacy(own, sample, replace(runner, only=None))
    count = len(sample.offsets) - 1
    first_held = count - count // _HELD_OUT  # the sample is in random order
    tagger = Tagger.fit(*_between(sample, spans, 0, first_held))
    note = (
        f"spaCy tagged {sample.offsets[-1] / MB:,.2f} MB of {total / MB:,.2f} MB, and a tagger "
        f"learned from that. {_judge(tagger, *_between(sample, spans, first_held, count))}"
    )
    corpus = own.corpus.model_copy(update={"notes": [note]})
    return replace(own, corpus=corpus).with_annotator(own.annotator.with_tagger(tagger))


def _draw_sample(own: RawInput, size: int, pool: WorkerPool) -> tuple[Texts, int]:
    """Return the distinct passages with the lowest hashes, and the bytes of all the text."""
    plain = own.with_annotator(Annotator(Text()))  # whose slices are large
    groups = own.sources.file_groups(plain.length, pool.budget.longest)
    slices = [slices_of(group, plain.length, 1, pool.executor) for group in groups]
    sample, total = Sample(size), 0

    def jobs() -> Iterator[Job[tuple[Fetch, Sample]]]:
        for (stored, length), fetch in interleave(slices, count_readers(pool, own.sources)):
            memory = long_text_memory(max(0, length - 2 * plain.length), is_analysed=False)
            yield Job((fetch, Sample(size, sample.bar)), weight=stored, memory=memory)

    work = partial(_sample_slice, own.text.sentences == "lines")
    for ranks, passages, read in pool.map("Sampling", own.sources.size, work, jobs(), plain.needs):
        sample.add(ranks, passages)
        total += read
    return sample.ranked()[1], total


def _sample_slice(by_line: bool, job: tuple[Fetch, Sample]) -> tuple[Array, Texts, int]:
    fetch, sample = job
    passages = cut_passages(fetch().read().texts, by_line)
    sample.add(hash_texts(passages).astype(np.float64), passages)
    return *sample.ranked(), int(passages.offsets[-1])


def _tag_by_spacy(own: RawInput, sample: Texts, runner: JobRunner) -> dict[str, Spans]:
    """Return spaCy's spans. A job is named for its text, so that a rerun finds what is done."""
    groups = list(sample.groups(_JOB_BYTES))
    batches = [sample.take(np.arange(*group)) for group in groups]
    jobs = [Job(b, f"sample-{xxhash.xxh3_128_hexdigest(hash_texts(b).data)}") for b in batches]
    work = partial(_tag_passages, own.annotator)
    results = runner.run("Learning from spaCy", work, jobs, own.needs, _TaggedPassages)
    shifted = list(zip(results, (sample.offsets[first] for first, _ in groups), strict=True))
    return {
        unit: Spans(*np.hstack([np.array(r.spans[unit], np.int64) + at for r, at in shifted]))
        for unit in own.annotator.to_learn
    }


def _tag_passages(annotator: Annotator, passages: Texts) -> _TaggedPassages:
    spans = {unit: np.array(found).tolist() for unit, found in annotator.teach(passages).items()}
    return _TaggedPassages(file=None, spans=spans)


def _between(
    sample: Texts, spans: dict[str, Spans], first: int, last: int
) -> tuple[Texts, dict[str, Spans]]:
    """Return the passages first:last, and their spans."""
    edges = sample.offsets[[first, last]]
    return sample.between(first, last), {
        unit: Spans(*np.array(own)[:, slice(*own.starts.searchsorted(edges))] - edges[0])
        for unit, own in spans.items()
    }


def _judge(tagger: Tagger, held_out: Texts, wanted: dict[str, Spans]) -> str:
    """Say how well the tagger agrees with spaCy on passages that it has not seen."""
    found = tagger.find(held_out)
    scores = {u: agreement(found[u], wanted[u]) for u in wanted if len(wanted[u].starts)}
    figures = [f"{scores[u]:.2f} for {u}" if u in scores else f"unknown for {u}" for u in wanted]
    verdict = f"Its agreement with spaCy on held-out text (F1) is {' and '.join(figures)}"
    if len(scores) < len(wanted) or min(scores.values()) < _POOR_AGREEMENT:
        return f"{verdict}: raise text.sample_mb, or have spacy:PIPELINE tag every document."
    return f"{verdict}."
