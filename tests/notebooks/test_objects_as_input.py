"""Whatever holds the texts, the tokenizer or the recipe, the shards are those of the files."""

import sys
from html.parser import HTMLParser
from pathlib import Path
from types import ModuleType

import numpy as np
import pyarrow as pa
import pytest
import tokenizers
import yaml

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.recipes.files import recipe_text
from corpusforge.sources.formats.objects import inputs_of
from corpusforge.text.tokenizer_files import tokenizer_file
from tests.building import WORDPIECE, built, made_up_texts, shard_bytes, shard_rows, write_jsonl

pd = pytest.importorskip("pandas")

TEXTS = made_up_texts(100)
RECORDS = [{"text": text, 7: object()} for text in TEXTS]
OPTIONS = {"max_length": 128, "validation": 0.1, "workers": 1}


def polars():
    return pytest.importorskip("polars")


FORMS = {
    "list": lambda: TEXTS,
    "records": lambda: RECORDS,
    "generator": lambda: (text for text in TEXTS),
    "iterator of records": lambda: iter(RECORDS),
    "numpy": lambda: np.array(TEXTS),
    "pandas": lambda: pd.DataFrame(RECORDS, index=range(100, 0, -1)),
    "pandas column": lambda: pd.Series(TEXTS),
    "pandas chunks": lambda: (pd.DataFrame(RECORDS[n : n + 50]) for n in (0, 50)),
    "polars": lambda: polars().DataFrame({"text": TEXTS}),
    "polars lazy": lambda: polars().LazyFrame({"text": TEXTS}),
    "arrow": lambda: pa.table({"text": ["", *TEXTS]})[1:],
    "arrow column": lambda: pa.array(TEXTS),
    "arrow reader": lambda: pa.table({"text": TEXTS}).to_reader(30),
}


@pytest.mark.parametrize("form", FORMS)
def test_texts_in_any_object(form, tmp_path):
    corpusforge.build("bert", FORMS[form](), tmp_path, **OPTIONS)
    assert shard_bytes(tmp_path) == shard_bytes(built("bert"))


@pytest.mark.parametrize("library", ["tokenizers", "transformers"])
def test_a_tokenizer_object_and_a_recipe_as_a_dict(library, tmp_path):
    if library == "tokenizers":
        tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_file(WORDPIECE)))
    else:
        tokenizer = pytest.importorskip(library).AutoTokenizer.from_pretrained(WORDPIECE)
        tokenizer("A call leaves its limit in the object.", max_length=4, truncation=True)
    recipe = yaml.safe_load(recipe_text("bert"))
    manifest = corpusforge.build(recipe, TEXTS, tmp_path, tokenizer=tokenizer, **OPTIONS)
    assert shard_bytes(tmp_path) == shard_bytes(built("bert"))
    assert manifest.recipe.tokenizer in ("tokenizer", "bert-base-uncased")


def test_other_texts_are_noticed_and_a_missing_one_is_counted(tmp_path):
    corpusforge.build("gpt2", pd.DataFrame({"text": TEXTS}), tmp_path / "a", **OPTIONS)
    with pytest.raises(CorpusforgeError, match="other input"):
        corpusforge.build("gpt2", pd.DataFrame({"text": TEXTS[::-1]}), tmp_path / "a", **OPTIONS)
    with pytest.raises(CorpusforgeError, match="101"):
        corpusforge.build("gpt2", [*TEXTS, 5], tmp_path / "number", **OPTIONS)
    gapped = [*TEXTS, None]
    for number, form in enumerate([gapped, pd.DataFrame({"text": gapped}), pd.Series(gapped)]):
        manifest = corpusforge.build("gpt2", form, tmp_path / str(number), **OPTIONS)
        assert manifest.corpus.total("empty_documents") == 1


def test_a_dataframes_spans_may_have_labels(tmp_path):
    settings = {"text.entities": "field:names", "select.unit": "entity"}
    for name, span in ("plain", (0, 9)), ("labelled", (0, 9, "PLACE")):
        frame = pd.DataFrame({"text": TEXTS, "names": [[span]] * 99 + [None]})
        corpusforge.build("roberta", frame, tmp_path / name, settings=settings, **OPTIONS)
    assert shard_rows(tmp_path / "plain") == shard_rows(tmp_path / "labelled")


@pytest.mark.parametrize(
    "names",
    [
        ["corpsu"],
        ["trian.jsonl"],
        ["a.jsonl", "b.jsonl"],
        ["Acme Inc."],
        ["Reports of the last five years"],
        ["my data/part one", "my data/part two"],
        ["What I did in the long hot summer of 1976.txt"],
        ["What I did in the long hot summer of 1976.txt", "What I did in the cold of 1977.txt"],
        ["en", "de", "fr"],
        ["语料库"],
        ["数据/训练集，第一部分.txt", "数据/训练集，第二部分.txt"],
        ["data/part-?"],
        ["train.jsonl", "A text.", "Another."],
        ["x" * 60 + "/" + "y" * 60],
    ],
)
def test_a_mistyped_name_is_never_text(names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CorpusforgeError, match=r"no such file|nothing to read|looks like a file"):
        corpusforge.build("gpt2", names, "out")


@pytest.mark.parametrize(
    "texts",
    [
        ["A text.", "Another."],
        ["The tide rose at noon, and by one all the boats had left the harbour."],
        ["图书馆今天关门。", "我们明天再来"],
        ["the tide rose and boats lifted and by one they had all left the harbour", "gulls left"],
        ["def f():\n    return 1", "x = 2\n"],
        [*TEXTS, "see notes.txt", ".", "https://example.org/a.html"],
        [f"{text} See https://example.org/a.html" for text in TEXTS],
        ["ห้องสมุดปิดวันนี้และจะเปิดอีกครั้งในวันพรุ่งนี้", "สวัสดี"],
    ],
)
def test_ordinary_texts_are_texts(texts):
    assert inputs_of(texts) == [texts]


def test_names_keep_their_meaning_in_a_list_or_an_iterator(tmp_path):
    path = write_jsonl(tmp_path / "The tide rose at noon and the boats all left.", TEXTS)
    assert inputs_of([str(path)]) == inputs_of(iter([str(path)])) == [str(path)]
    assert inputs_of(tmp_path.glob("The*")) == [path]


def test_progress_shows_in_a_notebook_and_not_in_a_log(tmp_path, monkeypatch, capsys):
    corpusforge.build("gpt2", TEXTS, tmp_path / "log", **OPTIONS)
    monkeypatch.setitem(sys.modules, "ipykernel", ModuleType("ipykernel"))
    corpusforge.build("gpt2", TEXTS, tmp_path / "quiet", progress=False, **OPTIONS)
    assert capsys.readouterr().err == ""
    corpusforge.build("gpt2", TEXTS, tmp_path / "shown", **OPTIONS)
    lines = [line.rpartition("\r")[2] for line in capsys.readouterr().err.split("\n")[:-1]]
    assert lines[0].startswith("Tokenising")
    assert all(line.endswith("100%") for line in lines)


def tags_of(html):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(html)
    return tags


def test_a_notebook_shows_a_build_as_its_totals(tmp_path):
    shown = repr(corpusforge.build("gpt2", TEXTS, tmp_path, **OPTIONS))
    assert f"documents={len(TEXTS)}, " in shown
    assert f"'train': {len(corpusforge.load(tmp_path))}" in shown
    assert len(shown) < 300


def test_a_notebook_draws_the_report_and_text_stays_text(tmp_path):
    markup = "\"></iframe></script><img src=x> &lt;b&gt; '"
    folder = Path(tmp_path, "<img src=y>")
    corpusforge.build("roberta", [f"{markup} {text}" for text in TEXTS], folder, **OPTIONS)
    report = corpusforge.inspect(folder)
    assert report.failures == []
    assert repr(report).endswith(report.conclusion)
    [(tag, attributes)] = tags_of(report._repr_html_())
    assert (tag, attributes["sandbox"]) == ("iframe", "allow-scripts")
    assert attributes["srcdoc"] == report.html()
    assert "img" not in {tag for tag, _ in tags_of(report.html())}
