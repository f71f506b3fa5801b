"""What the encoder relies on: settings checked at once, pickling, threads and fingerprints."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpusforge.errors import CorpusforgeError
from corpusforge.text.buffers import Texts
from corpusforge.text.records import Records
from corpusforge.text.settings import Text
from corpusforge.units.annotator import Annotator
from corpusforge.units.passages import LONGEST_PASSAGE, cut_passages
from tests.shared import shared_texts
from tests.text.support import encoder
from tests.units.marked import CHINESE, Marked, list_file


def test_without_a_source_nothing_changes():
    marked = Marked("图书馆 in New York.")
    assert np.array_equal(marked.marks, marked.plain)
    annotator = Annotator(Text())
    assert not (annotator.holds_gil or annotator.is_slow or annotator.fingerprint())


def test_no_analyser_is_imported_before_it_is_used():
    program = (
        "import sys; from corpusforge.text.settings import Text\n"
        "from corpusforge.units.annotator import Annotator\n"
        "assert Annotator(Text(segmenter='jieba', entities='jieba')).holds_gil\n"
        "Annotator(Text(segmenter='rjieba')).segmenter()\n"
        "assert not {'jieba', 'rjieba', 'spacy', 'torch', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"entities": "terms:gone.txt"}, r"cannot read gone.txt .* check text.entities"),
        ({"phrases": "terms:."}, r"cannot read \. .* check text.phrases"),
        ({"phrases": "terms:blank.txt"}, "has no terms"),
        ({"phrases": "terms:gbk.txt"}, "is not UTF-8"),
        ({"segmenter": "rjieba", "dictionary": "gone.txt"}, "check text.dictionary"),
        ({"segmenter": "rjieba", "dictionary": "empty.txt"}, "has no words"),
        ({"dictionary": "blank.txt"}, "--set text.segmenter=rjieba"),
        ({"segmenter": "jieba"}, "pip install jieba"),
        ({"segmenter": "rjieba"}, "pip install jieba"),
        ({"entities": "spacy:xx_any"}, "pip install spacy"),
    ],
)
def test_what_is_missing_is_named_at_once(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if message.startswith("pip install"):
        monkeypatch.setitem(sys.modules, message.split()[-1], None)
    Path("blank.txt").write_text(" \n\t3\n")
    Path("empty.txt").write_text("\n")
    Path("gbk.txt").write_text("图书馆", "gbk")
    with pytest.raises(CorpusforgeError, match=message):
        Annotator(Text(**options))


def test_it_is_pickled_as_its_options(tmp_path):
    names = list_file(tmp_path, *map(str, range(10_000)))
    annotator = Annotator(Text(entities=f"terms:{names}", phrases="field:chunks"))
    pickled = pickle.dumps(annotator)
    assert len(pickled) < 1000
    assert pickle.loads(pickled).span_fields == ["chunks"]
    assert pickle.loads(pickled).fingerprint() == annotator.fingerprint()
    list_file(tmp_path, "Oslo")
    records = Records(Texts.from_strings(["Oslo"]))
    with pytest.raises(CorpusforgeError, match="a worker's entities"):
        encoder(CHINESE).encode_records(records, pickle.loads(pickled).annotate)


def test_an_edited_file_is_noticed_and_a_moved_one_is_not(tmp_path):
    def fingerprints(path):
        return (
            Annotator(Text(entities=f"terms:{path}")).fingerprint(),
            Annotator(Text(segmenter="rjieba", dictionary=path)).fingerprint(),
        )

    path = list_file(tmp_path, "Oslo")
    first = fingerprints(path)
    assert first == fingerprints(list_file(tmp_path, "Oslo", name="moved.txt"))
    assert Marked("Oslo, Rome", entities=f"terms:{path}").entities == ["Oslo"]
    list_file(tmp_path, "Rome")
    assert all(old != new for old, new in zip(first, fingerprints(path), strict=True))
    assert Marked("Oslo, Rome", entities=f"terms:{path}").entities == ["Rome"]


def test_threads_and_batches_do_not_matter(tmp_path):
    texts = shared_texts("zh")[100:140]
    options = {"segmenter": "rjieba", "entities": "terms:" + list_file(tmp_path, "中國", "美國")}
    together = Marked(texts, CHINESE, **options)
    with ThreadPoolExecutor(4) as threads:
        apart = threads.map(lambda text: Marked(text, CHINESE, **options).marks, texts)
    assert together.entities
    assert np.array_equal(together.marks, np.concatenate(list(apart)))


runs = st.tuples(
    st.sampled_from(["Go on. ", "word ", "图", "x", "\n\n", " "]), st.integers(0, 3000)
)
long_texts = st.lists(runs.map(lambda run: run[0] * run[1]), max_size=3).map("".join)


@given(st.lists(long_texts, max_size=3))
def test_passages_are_short_and_depend_on_their_own_text_alone(strings):
    passages = cut_passages(Texts.from_strings(strings)).strings()
    assert "".join(passages) == "".join(strings)
    assert all(0 < len(passage.encode()) <= LONGEST_PASSAGE for passage in passages)
    assert passages == [p for s in strings for p in cut_passages(Texts.from_strings([s])).strings()]


@pytest.mark.parametrize("piece", ["We go on and on. ", "wordy ", "图"])
def test_a_long_paragraph_is_cut_at_the_best_edge_it_has(piece):
    passages = cut_passages(Texts.from_strings([piece * 2000])).strings()
    assert len(passages) > 1
    assert all(passage.replace(piece, "") == "" for passage in passages)
