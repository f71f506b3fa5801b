import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusforge
from corpusforge.report.summary import summarise
from tests.building import BPE, UNIGRAM, WORDPIECE, write_jsonl
from tests.dedup.support import build, in_rows, removals, unlike_texts, words

LONG = "Well, it's a well-known fact that Zoë's lighthouse stood 41 metres above the cold grey sea"
SHORT = "Who first sailed round the cape in winter?"
CHINESE = "图书馆今天关门，我们明天再来看书吧。"


def inside(text, seed):
    return " ".join([*words(20, f"before {seed}"), text, *words(20, f"after {seed}")])


@pytest.mark.parametrize("tokenizer", [BPE, WORDPIECE, UNIGRAM])
def test_thirteen_words_or_a_whole_short_item_whatever_the_case(tmp_path, out, tokenizer):
    plain = words(30, "item")
    items = [LONG, SHORT, "Only seven words are in this one.", " ".join(plain)]
    going = {
        LONG.upper(): 0,
        "well its a wellknown fact that zoës lighthouse stood 41 metres above the cold": 0,
        "WELL -- IT ’S A WELL KNOWN\nFACT (that Zoë’s lighthouse) stood 41 metres": 0,
        "“who first sailed round the Cape, in winter”": 1,
        "; ".join(plain[5:18]): 3,
    }
    staying = [" ".join(plain[5:17]), SHORT[:-8], items[2], f"x{SHORT}", " ".join(plain[::-1])]
    texts = [inside(text, n) for n, text in enumerate([*going, *staying])]
    texts += [" ".join(plain[:12]), " ".join(plain[12:24])]  # no run crosses documents
    source, test = (
        write_jsonl(tmp_path / "a.jsonl", texts),
        write_jsonl(tmp_path / "t.jsonl", items),
    )
    manifest = build(source, out, "roberta", tokenizer=tokenizer, decontaminate=test)

    assert removals(out) == {"benchmark": dict(enumerate(going.values()))}
    assert in_rows(out) == set(range(len(going), len(texts)))
    said = "t.jsonl: items found: 3 of 3; documents removed: 5; items too short to seek: 1"
    assert ("  benchmark", said) in summarise(manifest)


def test_every_string_of_any_format_is_an_item_and_each_file_has_its_hits(tmp_path, out):
    items, folder = [*unlike_texts(4, 15, first=900), CHINESE], tmp_path / "benchmarks"
    folder.mkdir()
    nested = {"data": [{"paragraphs": [{"qas": [{"id": 1, "question": items[0]}]}]}]}
    (folder / "dev.json").write_text(json.dumps(nested, indent=1))
    pq.write_table(pa.table({"n": [1], "choices": [["No.", items[1]]]}), folder / "test.parquet")
    with (folder / "train.csv").open("w") as stream:
        csv.writer(stream).writerows([["label", "premise"], [0, items[2]], [1, items[0]]])
    (folder / "words.txt").write_text(f"{items[3]}\n{CHINESE}\n", "utf-8")
    texts = [inside(item.replace("，", ""), 0) for item in items] + unlike_texts(20)
    manifest = build(write_jsonl(tmp_path / "a.jsonl", texts), out, decontaminate=[folder])

    hits = {own.name: own.documents for own in manifest.corpus.benchmarks}
    names = [
        f"benchmarks/{name}" for name in ("dev.json", "test.parquet", "train.csv", "words.txt")
    ]
    assert hits == dict(zip(names, [1, 1, 2, 2], strict=True))
    assert [found.match.file for found in corpusforge.removed(out)] == [*names, names[-1]]
    assert str(tmp_path) not in (out / "manifest.json").read_text()


def test_boilerplate_stays_but_copies_of_one_hit_are_no_boilerplate(tmp_path, out):
    footer, item = unlike_texts(2, 14, first=900)
    texts = [f"{text} {footer}" for text in unlike_texts(40)] + [inside(item, 0)] * 30
    test = write_jsonl(tmp_path / "test.jsonl", [footer, item])
    manifest = build(write_jsonl(tmp_path / "a.jsonl", texts), out, decontaminate=test)

    assert in_rows(out) == set(range(40))
    [found] = manifest.corpus.benchmarks
    assert (found.found_items, found.documents, found.boilerplate) == (1, 30, 2)


def test_validation_keeps_its_hits_unless_it_is_given_up(tmp_path, out):
    texts = unlike_texts(40)
    source = write_jsonl(tmp_path / "a.jsonl", texts)
    build(source, tmp_path / "plain", validation=0.3)
    held = in_rows(tmp_path / "plain", "validation")
    test = write_jsonl(tmp_path / "test.jsonl", texts[:20])
    build(source, out, validation=0.3, decontaminate=test)
    assert (in_rows(out, "validation"), in_rows(out)) == (held, set(range(20, 40)) - held)

    source = write_jsonl(
        tmp_path / "b.jsonl", [texts[min(held)], texts[max(set(range(40)) - held)]]
    )
    test = write_jsonl(tmp_path / "test.jsonl", [texts[min(held)]])
    manifest = build(source, tmp_path / "few", validation=0.999, decontaminate=test)
    assert "validation" not in manifest.counts and in_rows(tmp_path / "few") == {1}


def test_a_benchmark_that_finds_nothing_or_everything_is_refused(tmp_path, out):
    source = write_jsonl(tmp_path / "a.jsonl", unlike_texts(9))
    short = write_jsonl(tmp_path / "short.jsonl", ["Yes.", "No."])
    for test, said in (source, "nothing is left"), (short, "no text of 8 words"):
        with pytest.raises(corpusforge.CorpusforgeError, match=said):
            build(source, out, decontaminate=test)
        assert not out.exists()


def test_python_objects_and_skipped_files(tmp_path, out):
    texts, folder = unlike_texts(30), tmp_path / "tests"
    items = [{"question": texts[3], "label": 1}]
    build(texts, out, decontaminate=items, validation_input=pa.table({"text": texts[5:9]}))
    assert removals(out) == {"benchmark": {3: 0}, "exact": {5 + n: 30 + n for n in range(4)}}

    folder.mkdir()
    (folder / "a.jsonl").write_text(json.dumps(items[0]) + "\n{oops\n")
    (folder / "b.xml").write_text("<items/>")
    manifest = build(
        texts, out, decontaminate=folder, overwrite=True, settings={"input.broken_records": "skip"}
    )
    assert "--decontaminate skipped broken records (1), b.xml." in manifest.notes
