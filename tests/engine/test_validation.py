"""A document that is in validation is in no training split made from the same corpus."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

from corpusforge import CorpusforgeError
from corpusforge.engine import choose, corpus_stats
from corpusforge.engine.inputs import raw
from corpusforge.engine.verify import verify
from corpusforge.storage.location import locate
from corpusforge.store.corpus import view_part
from corpusforge.store.holdout import Holdout
from corpusforge.store.identity import hash_ids
from corpusforge.store.leaks import require_no_leak
from corpusforge.store.manifest import is_built, read_manifest
from tests.building import made_up_texts, shard_bytes, shard_rows, write_jsonl
from tests.engine.support import SMALL, arguments, build, contents, flip_a_bit, tiny_tokenizer
from tests.inspection.damage import findings

STORED = Path(__file__).parents[1] / "stored/version-1"
TEXTS = made_up_texts(200, 3)


def documents(folder, split):
    rows = shard_rows(folder, split, ["segment_documents"])
    return {number for row in rows for number in row["segment_documents"]}


@pytest.fixture
def rebuild(monkeypatch):
    """Builds from a built folder, with the recipe's own share of 1%."""

    def run(first, name, recipe, **options):
        with monkeypatch.context() as patch:
            patch.delitem(SMALL, "validation")
            return build(first, first.with_name(name), recipe, tokenizer=None, **options)

    return run


def verdicts(folder):
    found = findings(folder, "validation")
    return {name: found[name].verdict for name in found.keys() & {"held out", "validation share"}}


@pytest.mark.parametrize("is_stored", [False, True])
def test_a_chain_of_folders_keeps_the_split(source, out, rebuild, is_stored):
    if is_stored:
        shutil.copytree(STORED / "bert-wwm", out)
    else:
        build(source, out, validation=0.2)
    rebuild(out, "two", "albert", seed=5)
    rebuild(out.with_name("two"), "three", "roberta", max_length=32)

    for split in "train", "validation":
        sides = [documents(out.with_name(name), split) for name in ("out", "two", "three")]
        assert sides[0] == sides[1] == sides[2] != set()
    assert verify(out.with_name("three")) == []


def test_a_folder_that_trained_on_everything_hands_on_no_validation(source, out, rebuild):
    build(source, out, validation=0.0001)
    assert "validation" not in rebuild(out, "two", "roberta", validation=0.0001).counts
    assert "trains on all documents" in rebuild(out, "three", "roberta").notes[0]


@pytest.mark.parametrize(("first", "second"), [(0.2, 0), (0.2, 0.1), (0.2, 0.3), (0, 0.1)])
def test_another_share_is_refused(source, out, rebuild, first, second):
    build(source, out, validation=first)
    with pytest.raises(CorpusforgeError, match="leave --validation out"):
        rebuild(out, "two", "albert", validation=second)


def test_validation_that_gives_no_rows_still_stays_out_of_training(source, out, rebuild):
    corpus = build(source, out, "roberta", validation=0).corpus
    hashes = np.concatenate([view_part(out / part.path).id_hashes for part in corpus.parts])
    build(source, out, "roberta", validation=np.sort(hashes)[:2].mean() / 2**64, overwrite=True)
    [held_out] = documents(out, "validation")  # and one document has no other to be paired with

    two, manifest = out.with_name("two"), rebuild(out, "two", "bert")
    counts = manifest.counts["train"]["main"]
    assert list(manifest.counts) == ["train"]
    assert documents(two, "train") == set(range(60)) - {held_out}
    assert counts.text_tokens == corpus.total("tokens") and counts.left_out_tokens
    before = contents(two)
    flip_a_bit(two / "train/shard-00001.arrow")
    rebuild(out, "two", "bert")
    assert contents(two) == before
    rebuild(two, "three", "roberta")
    assert documents(out.with_name("three"), "validation") == {held_out}


def test_documents_with_equal_ids_fall_on_one_side(tmp_path, out):
    forms = [lambda t: t, lambda t: t + "\n", str.upper, lambda t: t.replace("e", "é\u200b")]
    build(write_jsonl(tmp_path / "in.jsonl", [f(text) for text in TEXTS for f in forms]), out)
    train, validation = ({n // 4 for n in documents(out, s)} for s in ("train", "validation"))

    assert not train & validation and len(train | validation) == 200 and len(validation) > 15
    assert verdicts(out) == {"held out": "ok", "validation share": "ok"}


def test_the_check_finds_the_leak_of_a_split_by_text(tmp_path, out, monkeypatch):
    monkeypatch.setattr(Holdout, "hashes_of", lambda _, part: part.hashes)
    build(write_jsonl(tmp_path / "in.jsonl", [*TEXTS, *(text + "\n" for text in TEXTS)]), out)
    assert verdicts(out)["held out"] == "off"


@pytest.fixture
def swollen(tmp_path):
    """Text with many copies of a line whose hash holds it out."""
    lines = [f"Page {number} was not found." for number in range(40)]
    build(write_jsonl(tmp_path / "lines.jsonl", lines), tmp_path / "lines", "roberta")
    line = lines[min(documents(tmp_path / "lines", "validation"))]
    return write_jsonl(tmp_path / "in.jsonl", [*TEXTS, *[line, line.lower()] * 300])


def test_copies_do_not_swell_validation(swollen, out, command, rebuild, monkeypatch):
    summary = command(*arguments(swollen, out, recipe="roberta"))[1]
    validation = documents(out, "validation")

    assert 15 < len(validation) < 45 and max(validation) < 200
    assert documents(out, "train") == set(range(800)) - validation
    assert "600 documents are copies of just 1" in summary and "Held out" in summary
    assert verdicts(out) == {"held out": "ok", "validation share": "ok"}
    rebuild(out, "two", "roberta", seed=1)
    assert documents(out.with_name("two"), "validation") == validation

    monkeypatch.setattr(raw, "SLICE_BYTES", 2000)
    monkeypatch.setattr(corpus_stats, "_PARTS_PER_JOB", 3)
    other = build(swollen, out.with_name("other"), "roberta", workers=2)
    assert shard_bytes(out.with_name("other")) == shard_bytes(out)
    assert other.corpus.copies == read_manifest(out).corpus.copies


def test_the_check_finds_a_swollen_split(swollen, out, monkeypatch):
    monkeypatch.setattr(choose, "find_common", lambda *_: {})
    build(swollen, out, "roberta")
    assert verdicts(out)["validation share"] == "off"


def test_a_mixture_is_refused_only_if_it_trains_on_its_validation(tmp_path, rebuild):
    def made(name, texts, **options):
        source = write_jsonl(tmp_path / f"{name}.jsonl", texts)
        return build(source, tmp_path / name, "roberta", **options)

    first = made("first", TEXTS)
    pyarrow.parquet.write_table(pa.table({"text": TEXTS}), tmp_path / "same.parquet")
    other_ids = tiny_tokenizer(("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[MORE]"))
    leaks = [
        build(tmp_path / "same.parquet", tmp_path / "none", "roberta", validation=0),
        made("more", TEXTS, validation=0.3),
        made("part", TEXTS[:40], validation=0),
        made("ids", TEXTS, tokenizer=other_ids),
    ]
    safe = [
        rebuild(tmp_path / "first", "child", "albert"),
        made("seed", TEXTS, seed=1),
        made("half", TEXTS[:100]),
        made("unrelated", [TEXTS[0], *made_up_texts(99, 3, seed=1)], validation=0),
    ]
    folders = {read_manifest(path).request: path for path in tmp_path.glob("*/") if is_built(path)}
    for folder in folders.values():
        shutil.rmtree(folder / "corpus")

    def mix(other):
        pairs = [(manifest, locate(folders[manifest.request])) for manifest in (first, other)]
        require_no_leak(dict(zip("ab", pairs, strict=True)))

    for other in leaks:
        with pytest.raises(CorpusforgeError, match=r"trains on .*documents that . holds out"):
            mix(other)
    for other in safe:
        mix(other)


def test_a_stored_folder_mixes_with_its_child_but_not_with_a_new_split(out, rebuild):
    stored = read_manifest(shutil.copytree(STORED / "bert-wwm", out))
    child = rebuild(out, "two", "albert")
    require_no_leak({"a": (stored, locate(out)), "b": (child, locate(out.with_name("two")))})

    shutil.rmtree(out / "corpus")
    parts = [part.model_copy(update={"held_out_digest": 1}) for part in child.corpus.parts]
    corpus = child.corpus.model_copy(update={"parts": parts})
    anew = child.model_copy(update={"holdout": Holdout(share=0.6), "corpus": corpus})
    with pytest.raises(CorpusforgeError, match=r"cannot be checked for leaks.* is missing"):
        require_no_leak({"a": (stored, locate(out)), "b": (anew, locate(out.with_name("two")))})


def test_the_hash_of_ids_is_even_and_ignores_their_type():
    ids = np.stack(np.meshgrid(*[np.arange(4)] * 8)).reshape(8, -1).T.ravel()
    for length in 1, 2, 8:
        offsets = np.arange(0, len(ids) + 1, length)
        hashes = hash_ids(ids.astype(np.uint16), offsets)
        assert (hashes == hash_ids(ids.astype(np.uint32), offsets)).all()
        assert len(np.unique(hashes)) == 4**length
    assert (hashes < 2**64 // 100).mean() == pytest.approx(0.01, abs=0.0015)
