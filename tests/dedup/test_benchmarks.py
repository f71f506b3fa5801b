import csv
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusforge
from corpusforge.dedup import decontaminate
from corpusforge.dedup import items as items_module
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


def leaks(tmp_path, texts, benchmark, **options):
    """The texts that go, when each stands inside a document of its own."""
    if isinstance(benchmark, list):
        benchmark = write_jsonl(tmp_path / "test.jsonl", benchmark)
    source = [*(inside(text, n) for n, text in enumerate(texts)), "A clean one."]
    build(source, tmp_path / "built", decontaminate=benchmark, overwrite=True, **options)
    return [texts[n] for n in removals(tmp_path / "built").get("benchmark", ())]


@pytest.mark.parametrize(
    "table",
    [
        '"{0}",a,b,A\n{1},c,d,B\n',
        '\ufeff"{0}";1,5\r\n"{1}";2,5\r\n',
        'Sea lore\n\nq,q\n"{0}",a,b,c\n{1}\n',
        "{0}\n{1}\nNo.\n",
        "{0}\tA\n{1}\tB",
    ],
)
def test_a_table_needs_no_header(tmp_path, table):
    questions = ["Who sailed round the cape in winter, and why", SHORT.replace("cape", "horn")]
    (file := tmp_path / "test.csv").write_text(table.format(*questions), "utf-8")
    assert leaks(tmp_path, questions, file) == questions


def test_keys_lists_maps_and_bytes_are_items(tmp_path):
    items, folder = unlike_texts(5, 9, first=900), tmp_path / "tests"
    folder.mkdir()
    (folder / "a.json").write_text(json.dumps({"target_scores": {items[0]: 1}}))
    (folder / "b.jsonl").write_text(f'["{items[1]}", 1]\n["{items[2]}", 0]\n')
    options = pa.array([[("A", items[3])]], pa.map_(pa.string(), pa.string()))
    columns = {"options": options, "raw": [items[4].encode()], "image": [b"\xff\xd8"]}
    pq.write_table(pa.table(columns), folder / "c.parquet")
    assert leaks(tmp_path, items, folder) == items


def test_most_of_an_item_goes_however_many_hold_it_and_a_common_excerpt_stays(tmp_path, out):
    item, other = words(30, "item"), words(40, "other")
    edited = [*item[:10], "new", *item[11:20], "new", *item[21:]]
    going = [" ".join(own) for own in (item, item[:16], edited, SHORT.split())] * 12
    staying = [" ".join(other[:20])] * 11
    texts = [inside(text, n) for n, text in enumerate(going + staying)]
    texts += [inside(" ".join(other[25:]), 0)] * 30  # copies count once
    test = write_jsonl(tmp_path / "test.jsonl", [" ".join(item), SHORT, " ".join(other)])
    build(texts, out, decontaminate=test)
    assert in_rows(out) == set(range(48, 59))

    [found] = build(texts[:59], tmp_path / "few", decontaminate=test).corpus.benchmarks
    assert (found.found_items, found.documents, found.boilerplate) == (2, 48, 13)


def test_what_a_benchmark_repeats_is_boilerplate_unless_it_is_a_passage(tmp_path):
    instruction, licence, option, passage = (" ".join(words(n, n)) for n in (40, 20, 9, 60))
    questions = unlike_texts(12, 10, first=900)
    records = [
        {"prompt": f"{instruction} {own}", "licence": licence, "D": option, "context": passage}
        for own in questions
    ]
    texts = [instruction, licence, option, passage, questions[3]] * 11
    assert leaks(tmp_path, texts, records) == [passage, questions[3]] * 11


def test_a_question_with_a_row_for_each_answer_is_no_boilerplate(tmp_path):
    question, *others = unlike_texts(250, 14, first=900)
    records = [{"question": own} for own in [question] * 11 + others]
    assert leaks(tmp_path, [question] * 12, records) == [question] * 12


@pytest.mark.parametrize(
    ("item", "phrase"),
    [
        ("哪一位科学家最早解释了潮水每天涨落两次的原因", "科学家最早解释了潮水每天"),
        (
            "このみなとのとうだいは何年にだれによってたてられたものですか",
            "によってたてられたものですか",
        ),
        ("ประภาคารที่เก่าแก่ที่สุดในประเทศไทยสร้างขึ้นเมื่อปีใดและใครเป็นผู้สร้าง", "ที่เก่าแก่ที่สุดในประเทศไทย"),
    ],
)
def test_a_match_needs_eight_words_worth_in_any_script(tmp_path, item, phrase):
    assert leaks(tmp_path, [item, phrase] * 11, [item, phrase]) == [item] * 11


def test_random_excerpts_go_as_the_manual_says(tmp_path, monkeypatch):
    monkeypatch.setattr(decontaminate, "_BATCH_TOKENS", 500)
    monkeypatch.setattr(items_module, "_SLICE_BYTES", 2000)
    rng, texts, due = random.Random(0), [], []
    items = [words(rng.randint(5, 45), f"item {n}") for n in range(300)]
    for item in items:
        size, count = rng.randint(5, len(item)), rng.choice([1, 1, 10, 11])
        start = rng.randint(0, len(item) - size)
        texts += [" ".join(item[start : start + size])] * count
        is_most = size == len(item) >= 8 or (size >= 10 and size > len(item) / 2)
        due += texts[-count:] if is_most or (size >= 13 and count <= 10) else []
    assert leaks(tmp_path, texts, list(map(" ".join, items))) == due


def test_a_benchmark_that_outgrows_the_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(items_module, "BYTES_PER_WORD", 10**8)
    with pytest.raises(corpusforge.CorpusforgeError, match=r"--decontaminate needs .* --memory"):
        leaks(tmp_path, [LONG], [LONG], memory="1GB")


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
    options = {"decontaminate": folder, "overwrite": True}
    with pytest.raises(corpusforge.CorpusforgeError, match=r"skips no broken record.*a.jsonl"):
        build(texts, out, settings={"input.broken_records": "skip"}, **options)
    write_jsonl(folder / "a.jsonl", items)
    assert '--decontaminate skipped "b.xml".' in build(texts, out, **options).notes
