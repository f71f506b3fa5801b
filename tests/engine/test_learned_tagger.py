"""The source `learned:` through whole builds. Its teacher is a spaCy pipeline of rules."""

import gzip
import json
import random
import re
from itertools import pairwise

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusforge
from corpusforge.engine.inputs import learning
from corpusforge.errors import CorpusforgeError
from corpusforge.jobs.results import Staging
from corpusforge.marks import ENTITY, IN_ENTITY, IN_PHRASE, PHRASE
from corpusforge.report.summary import summarise
from corpusforge.units.spacy_pipeline import SpacyPipeline
from tests.building import write_jsonl
from tests.engine.support import contents
from tests.shared import shared_texts
from tests.units.marked import MODEL, needs_model

spacy = pytest.importorskip("spacy")
SAMPLE_BYTES = 15_000


def stories(count, seed=0):
    rng = random.Random(seed)

    def name():
        return "".join(rng.choices("aeiklmnorstu", k=5)).capitalize()

    def paragraph():
        return f"we rowed {rng.choice(['to', 'past'])} Lake {name()} and met {name()} there."

    return ["\n\n".join(paragraph() for _ in range(6)) for _ in range(count)]


TEXTS = stories(150)  # 45 KB


def ruler(folder, *patterns):
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "X", "pattern": p} for p in patterns])
    nlp.to_disk(folder)
    return folder


@pytest.fixture(scope="module")
def lakes(tmp_path_factory):
    return ruler(tmp_path_factory.mktemp("lakes"), [{"TEXT": "Lake"}, {"IS_TITLE": True}])


@pytest.fixture
def build(lakes, monkeypatch):
    monkeypatch.setattr(learning, "_JOB_BYTES", 4000)

    def run(inputs, out, recipe="roberta", source="learned", pipeline=lakes, **options):
        settings = {"text.entities": f"{source}:{pipeline}"}
        settings |= {"text.sample_mb": SAMPLE_BYTES / 1e6} if source == "learned" else {}
        settings |= {} if recipe == "corpus" else {"select.unit": "entity", "max_length": 64}
        options = {"workers": 1, "tokenizer": "FacebookAI/roberta-base"} | options
        return corpusforge.build(recipe, inputs, out, settings=settings, **options)

    return run


@pytest.fixture
def read_by_spacy(monkeypatch):
    sizes, find = [], SpacyPipeline.find

    def spy(pipeline, passages, groups):
        sizes.append(int(passages.offsets[-1]))
        return find(pipeline, passages, groups)

    monkeypatch.setattr(SpacyPipeline, "find", spy)
    return sizes


def shards(manifest):
    return [shard.xxh3_128 for shard in manifest.shards]


def units(folder, manifest, begins=ENTITY, continues=IN_ENTITY):
    """The first token of each unit of the corpus, and the one after its last."""
    parts = (pa.ipc.open_file(folder / part.path).read_all() for part in manifest.corpus.parts)
    marks = np.concatenate([part["marks"].combine_chunks().flatten() for part in parts])
    edges = np.append(np.flatnonzero(marks & continues == 0), len(marks))
    return {(a, b) for a, b in pairwise(edges) if marks[a] & begins}


def f1(found, wanted):
    return 2 * len(found & wanted) / (len(found) + len(wanted))


def test_spacy_reads_only_the_sample_and_the_tagger_does_as_it_would(
    build, tmp_path, out, read_by_spacy
):
    manifest = build(iter(TEXTS), out)
    assert SAMPLE_BYTES <= sum(read_by_spacy) < SAMPLE_BYTES + 100
    assert "held-out text (F1) is 1.00 for entities." in str(summarise(manifest))
    assert str(tmp_path.parent) not in (out / "manifest.json").read_text()

    read_by_spacy.clear()
    whole = build(iter(TEXTS), tmp_path / "whole", source="spacy")
    assert sum(read_by_spacy) == len("".join(TEXTS))
    assert len(units(out, manifest)) == 900 and shards(manifest) == shards(whole)


def test_a_corpus_no_larger_than_the_sample_is_all_tagged_by_spacy(build, tmp_path, read_by_spacy):
    text = "\n\n".join(TEXTS)
    for extra in 0, 1:
        manifest = build(iter([text[: SAMPLE_BYTES + extra]]), tmp_path / str(extra), "corpus")
        assert ("a tagger learned" in str(summarise(manifest))) == bool(extra)
    assert read_by_spacy[0] == SAMPLE_BYTES


@pytest.fixture(scope="module")
def unlearnable(tmp_path_factory):
    """Tags a third of the names, so that a tagger's guesses show what sample it had."""
    names = sorted(set(re.findall(r"met (\w+)", " ".join(TEXTS))))
    return ruler(tmp_path_factory.mktemp("list"), *names[::3])


def test_poor_agreement_is_reported_as_it_is(build, unlearnable, tmp_path, out):
    manifest = build(iter(TEXTS), out, pipeline=unlearnable)
    whole = build(iter(TEXTS), tmp_path / "whole", source="spacy", pipeline=unlearnable)
    [note] = manifest.corpus.notes
    assert float(re.search(r"is (\S+) for entities: raise text.sample_mb", note)[1]) < 0.7
    assert 0.3 < f1(units(out, manifest), units(tmp_path / "whole", whole)) < 0.8


def test_formats_workers_and_urls_change_no_byte(build, unlearnable, tmp_path):
    lines = write_jsonl(tmp_path / "a.jsonl", TEXTS)
    pq.write_table(pa.table({"text": TEXTS}), tmp_path / "a.parquet", row_group_size=7)
    halves = [tmp_path / f"{half}.jsonl.gz" for half in range(2)]
    for path, texts in zip(halves, (TEXTS[:31], TEXTS[31:]), strict=True):
        path.write_bytes(gzip.compress("\n".join(json.dumps({"text": t}) for t in texts).encode()))
    first = build(lines, tmp_path / "first", pipeline=unlearnable)
    with fsspec.open(url := f"memory://{tmp_path.name}/a.jsonl", "wb") as remote:
        remote.write(lines.read_bytes())
    ways = [(tmp_path / "a.parquet", 1), (halves, 2), (iter(TEXTS), 1), (url, 1)]
    for number, (inputs, workers) in enumerate(ways):
        other = build(inputs, tmp_path / str(number), pipeline=unlearnable, workers=workers)
        assert (shards(other), other.corpus.notes) == (shards(first), first.corpus.notes)


@pytest.mark.parametrize("finished", [2, 7], ids=["in the sample", "after it"])
def test_a_stopped_build_keeps_what_spacy_did(
    build, unlearnable, tmp_path, out, monkeypatch, read_by_spacy, finished
):
    source = write_jsonl(tmp_path / "a.jsonl", TEXTS)
    build(source, tmp_path / "calm", pipeline=unlearnable)
    once, remember = read_by_spacy.copy(), Staging.remember
    read_by_spacy.clear()

    def stop(staging, name, result):
        remember(staging, name, result)
        if len(staging.finished_jobs()) == finished:
            raise KeyboardInterrupt
        return result

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Staging, "remember", stop)
        build(source, out, pipeline=unlearnable)
    build(source, out, pipeline=unlearnable)
    assert read_by_spacy == once and contents(out) == contents(tmp_path / "calm")


def test_a_lost_part_is_repaired_with_the_same_tagger(build, unlearnable, tmp_path, out):
    source = write_jsonl(tmp_path / "a.jsonl", TEXTS)
    manifest = build(source, out, pipeline=unlearnable)
    before = contents(out)
    (out / manifest.corpus.parts[1].path).unlink()
    build(source, out, pipeline=unlearnable)
    assert contents(out) == before


def test_a_corpus_folder_keeps_its_marks_and_new_text_is_sampled_alone(
    build, tmp_path, out, read_by_spacy
):
    direct = build(iter(TEXTS), tmp_path / "direct", seed=3)
    build(iter(TEXTS), tmp_path / "corpus", "corpus")
    read_by_spacy.clear()
    reused = build(tmp_path / "corpus", tmp_path / "reused", seed=3)
    assert not read_by_spacy and shards(reused) == shards(direct)

    grown = build([tmp_path / "corpus", iter(stories(100, seed=1))], out)
    assert SAMPLE_BYTES <= sum(read_by_spacy) < SAMPLE_BYTES + 100
    assert len(units(out, grown)) == 1500
    assert grown.corpus.notes[0] == direct.corpus.notes[0] and len(grown.corpus.notes) == 2


def test_copies_of_one_paragraph_leave_nothing_to_hold_out(build, out):
    manifest = build(iter(["we rowed to Lake Tarn."] * 1000), out, "corpus")
    assert "unknown for entities" in manifest.corpus.notes[0]
    assert len(units(out, manifest)) == 1000


def test_a_sample_size_needs_a_learned_source(out):
    with pytest.raises(CorpusforgeError, match=r"text\.sample_mb has no effect"):
        corpusforge.build("bert", TEXTS, out, settings={"text.sample_mb": 4})


@needs_model
def test_ernie_learns_from_the_real_pipeline_by_default(tmp_path, out):
    texts = [text[:2000] for text in shared_texts("en-wiki")[:70]]
    manifest = corpusforge.build("ernie", iter(texts), out, settings={"text.sample_mb": 0.1})
    unseen = {f"text.{kind}": f"spacy:{MODEL}" for kind in ("entities", "phrases")}
    whole = corpusforge.build("ernie", iter(texts[:15]), tmp_path / "whole", settings=unseen)
    told = re.search(r"is (\S+) for phrases and (0\.\d+) for entities", manifest.corpus.notes[0])
    assert min(map(float, told.groups())) > 0.6
    for marks in (PHRASE, IN_PHRASE), (ENTITY, IN_ENTITY):
        found = {u for u in units(out, manifest, *marks) if u[0] < whole.corpus.total("tokens")}
        assert f1(found, units(tmp_path / "whole", whole, *marks)) > 0.8
