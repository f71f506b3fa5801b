"""--where, --sample and --exclude, held against plain Python on the same records."""

import json
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
import tokenizers

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.engine.verify import verify
from corpusforge.report.summary import summarise
from corpusforge.report.wording import percent
from tests.building import shard_bytes, write_jsonl
from tests.dedup.support import build, in_rows, unlike_texts

GPT2 = "openai-community/gpt2"
STORED = Path(__file__).parents[1] / "stored"


def make_records(count=300):
    rng, records = random.Random(0), []
    for number, text in enumerate(unlike_texts(count, 12)):
        record = {"text": text[: rng.randint(30, 60)] + ".", "url": f"https://x.test/{number}"}
        record |= {"id": 2**60 + number, "lang": rng.choice(["en", "de", "fr"])}
        record |= {"meta": {"ok": rng.random() < 0.5}, "low-mark": rng.randint(0, 12)}
        record["labels"] = [number % 20, 30]
        record["tags"] = rng.sample(["art", "party", "sea"], 2)
        if number % 10:
            record["score"] = rng.choice([0, 2.5, 3, 9, 10, 1e-5, -4, None])
        records.append(record)
    return records


RECORDS = make_records()
FIELDS = ["url", "id", "lang", "meta.ok", "low-mark", "score", "tags", "labels"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filters")
    return [
        write_jsonl(folder / "web.jsonl", RECORDS[:200]),
        write_jsonl(folder / "books.jsonl", RECORDS[200:]),
    ]


@pytest.fixture(scope="module")
def corpus(files):
    folder = files[0].with_name("corpus")
    options = {"tokenizer": GPT2, "validation": 0.2, "keep_fields": FIELDS, "workers": 1}
    corpusforge.build("corpus", files, folder, **options)
    return folder


def choose(inputs, out, **options):
    return build(inputs, out, validation=None, **options)


def sides(folder):
    return in_rows(folder), in_rows(folder, "validation")


def scored(record):
    return record.get("score") is not None


@pytest.mark.parametrize(
    ("where", "keeps"),
    [
        ("score >= 3", lambda r: scored(r) and r["score"] >= 3),
        ("not score >= 3", lambda r: scored(r) and r["score"] < 3),
        ("-5 < score < 1e-3", lambda r: scored(r) and -5 < r["score"] < 1e-3),
        ("score in (3.0, 10)", lambda r: r.get("score") in (3, 10)),
        ("score is None or score > 9", lambda r: not scored(r) or r["score"] > 9),
        ("score > 3 or lang == 'de'", lambda r: (r.get("score") or 0) > 3 or r["lang"] == "de"),
        ("score > field('low-mark')", lambda r: scored(r) and r["score"] > r["low-mark"]),
        ("meta.ok and lang not in ['en', 'fr']", lambda r: r["meta"]["ok"] and r["lang"] == "de"),
        ("meta.ok == false", lambda r: not r["meta"]["ok"]),
        (f"id > {2**60 + 101}", lambda r: r["id"] > 2**60 + 101),
        ("'art' in tags and '/1' in url", lambda r: "art" in r["tags"] and "/1" in r["url"]),
        ("3 in labels", lambda r: 3 in r["labels"]),
        ("source == 'books.jsonl'", lambda r: r in RECORDS[200:]),
    ],
)
def test_a_condition_keeps_what_python_would(corpus, out, where, keeps):
    manifest = choose(corpus, out, where=where)

    wanted = {number for number, record in enumerate(RECORDS) if keeps(record)}
    assert set.union(*sides(out)) == wanted
    assert manifest.corpus.removals[0].documents == len(RECORDS) - len(wanted)


def test_conditions_are_counted_in_turn_and_copy_no_tokens(corpus, out):
    lengths = [len(own) for own in tokenizers.Tokenizer.from_pretrained(GPT2).encode_batch(
        [record["text"] for record in RECORDS]
    )]  # fmt: skip
    manifest = choose(corpus, out, where=["tokens > 20", "score > 0"])

    short, long = (
        [n for n in lengths if n <= 20],
        [r for r, n in zip(RECORDS, lengths, strict=True) if n > 20],
    )
    first, second = manifest.corpus.removals
    assert (first.documents, first.tokens, first.missing) == (len(short), sum(short), 0)
    assert second.documents == sum((record.get("score") or 0) <= 0 for record in long)
    assert second.missing == sum(not scored(record) for record in long) > 0
    for text in str(summarise(manifest)), (out / "README.md").read_text():
        assert first.outcome in text and second.outcome in text
    assert all((out / part.path).samefile(corpus / part.path) for part in manifest.corpus.parts)
    assert verify(out) == []


@pytest.mark.parametrize("write", [pyarrow.parquet.write_table, pyarrow.csv.write_csv, None])
def test_raw_files_of_any_format_give_the_shards_of_their_folder(corpus, files, tmp_path, write):
    if write:
        table = pa.table({key: [r.get(key) for r in RECORDS] for key in ("text", "score", "lang")})
        write(table, files := tmp_path / ("a.csv" if "csv" in write.__name__ else "a.parquet"))
    options = {"where": "score >= 2.5 and lang != 'fr'", "sample": 0.5}
    build(files, tmp_path / "raw", validation=0.2, **options)
    choose(corpus, tmp_path / "built", **options)
    assert shard_bytes(tmp_path / "raw") == shard_bytes(tmp_path / "built") != {}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"where": "scor > 1"}, "no record has a field scor"),
        ({"where": "lang == en"}, "no record has a field en.*write 'en'"),
        ({"where": "lang = 'en'"}, "cannot read --where"),
        ({"where": "__import__('pathlib').Path('ran').touch()"}, "is not a field"),
        ({"where": "score + 1 > 2"}, "is not a field"),
        ({"where": "1 < 2"}, "names no field"),
        ({"where": "score < None"}, "cannot be compared"),
        ({"where": "(" * 500 + "score" + ")" * 500}, "cannot read --where"),
        ({"where": "source != 'data/web.jsonl'"}, 'the sources are "web.jsonl", "books.jsonl"'),
        ({"where": "tokens > '9'"}, "a number, with text"),
        ({"where": "score > 10"}, "nothing is left to train on after --where"),
        ({"sample": 10}, "must be a share"),
        ({"sample": "0.5:0.2"}, "must be a share"),
        ({"sample": "nan"}, "must be a share"),
        ({"exclude": {"id": 1}}, "takes a field and a list"),
        ({"exclude": "url"}, "takes a field and a list"),
        ({"exclude": "url=absent.txt"}, "there is no file"),
        ({"exclude": {"uri": ["x"]}}, "did not keep the field uri.*If its records have no uri"),
    ],
)
def test_a_mistake_is_refused(corpus, out, options, words):
    with pytest.raises(CorpusforgeError, match=words):
        choose(corpus, out, **options)
    assert not (out / "manifest.json").exists() and not Path("ran").exists()


def test_the_share_that_is_held_out_is_of_the_documents_that_stay(corpus, out):
    manifest = corpusforge.build("corpus", corpus, out, where="source == 'books.jsonl'", workers=1)
    lines = dict(summarise(manifest))
    train, held = (int(lines[key].split()[0].replace(",", "")) for key in ("Train", "Validation"))
    assert lines["Held out"].startswith(percent(held / (train + held)))


def test_a_note_says_when_new_text_was_not_held_against_a_list_of_takedowns(files, tmp_path):
    def is_noted(name, inputs, **options):
        manifest = corpusforge.build("corpus", inputs, tmp_path / name, workers=1, **options)
        return any("give --exclude again" in note for note in manifest.notes)

    exclude = {"url": [RECORDS[0]["url"], RECORDS[200]["url"]]}
    assert not is_noted("old", files[0], tokenizer=GPT2, exclude=exclude)
    assert is_noted("grown", [tmp_path / "old", files[1]])
    assert not is_noted("cleared", tmp_path / "grown", exclude=exclude)
    assert not is_noted("later", tmp_path / "cleared")


def test_samples_nest_and_part_the_training_text_and_share_validation(corpus, tmp_path):
    found = {}
    for number, sample in enumerate([None, 0.2, "0.6", (0.6, 1)]):
        choose(corpus, tmp_path / str(number), sample=sample, dedup="near")
        found[sample] = sides(tmp_path / str(number))
    (whole, held), (small, _), (large, _), (rest, _) = found.values()

    assert small < large and not large & rest and large | rest == whole
    assert len(large) / len(whole) == pytest.approx(0.6, abs=0.1)
    assert all(own[1] == held for own in found.values())
    choose(tmp_path / "2", tmp_path / "again", sample=0.2)
    choose(corpus, tmp_path / "seeded", sample=0.2, seed=1)
    assert in_rows(tmp_path / "again") == small != in_rows(tmp_path / "seeded")


def test_no_document_goes_for_a_copy_that_fails_the_condition(out):
    first, second = unlike_texts(2)
    records = [
        {"text": t, "score": n} for t, n in ((first, 1), (first, 5), (second, 5), (first, 5))
    ]
    build(records, out, where="score > 3", dedup="exact")
    assert in_rows(out) == {1, 2}


def test_folders_by_source_share_no_copies_and_mix(files, tmp_path):
    more = write_jsonl(tmp_path / "more.jsonl", [r["text"] + "\n" for r in RECORDS[150:]])
    options = {"tokenizer": GPT2, "validation": 0.1, "dedup": "near", "workers": 1}
    corpusforge.build("corpus", [files[0], more], tmp_path / "all", **options)
    for name in "web", "more":
        choose(tmp_path / "all", tmp_path / name, where=f"source == '{name}.jsonl'")

    assert set.union(*sides(tmp_path / "web")) == set(range(200))
    assert set.union(*sides(tmp_path / "more")) == set(range(250, 350))
    assert next(iter(corpusforge.Loader([tmp_path / "web", tmp_path / "more"], 2, tensors="numpy")))


def stored_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("is_built", [True, False])
def test_a_takedown_leaves_nothing_of_the_documents_or_their_copies(
    corpus, files, tmp_path, out, is_built
):
    choose(corpus, tmp_path / "before")
    train, held = map(sorted, sides(tmp_path / "before"))
    gone = [train[0], train[-1], held[0]]
    mirror = write_jsonl(tmp_path / "mirror.jsonl", [{"text": RECORDS[gone[0]]["text"] + "\n"}])
    urls = [RECORDS[number]["url"] for number in gone]
    (tmp_path / "list.txt").write_bytes("\r\n".join([*urls, "", "absent "]).encode("utf-8-sig"))
    inputs, original = [corpus, mirror] if is_built else [*files, mirror], stored_bytes(corpus)
    options = {"validation": 0.2, "exclude": f"url={tmp_path / 'list.txt'}"}
    manifest = build(inputs, out, **options)

    assert sides(out) == (set(train) - set(gone), set(held) - set(gone))
    tokenizer, data = tokenizers.Tokenizer.from_pretrained(GPT2), stored_bytes(out)
    ids = [tokenizer.encode(RECORDS[number]["text"]).ids for number in gone]
    for own in ids:
        run = b"".join(token.to_bytes(2, "little") for token in own[2:9])
        assert run in original and run not in data
    assert urls[1].encode() not in data and stored_bytes(corpus) == original
    [removal] = manifest.corpus.removals
    assert (removal.documents, removal.found, removal.listed) == (4, 3, 4)
    assert removal.tokens == sum(map(len, ids)) + len(ids[0]) + 1
    assert verify(out) == []

    (out / manifest.corpus.parts[0].path).unlink()
    build(inputs, out, **options)
    assert stored_bytes(out).count(run) == 0 and verify(out) == []
    child = choose(out, tmp_path / "child", dedup="exact")
    assert sides(tmp_path / "child") == sides(out) and child.corpus.removals == [removal]
    assert child.corpus.tokens_read == manifest.corpus.total("tokens") + removal.tokens


def test_a_list_is_lines_or_a_column_and_nothing_else(corpus, tmp_path):
    (tmp_path / "list.csv").write_text(
        f'sep=;\r\n# Title\r\nwhy; ID\r\n"a; b";{2**60 + 7}\r\n;', "utf-16"
    )
    choose(corpus, tmp_path / "csv", exclude={"id": tmp_path / "list.csv", "lang": {"fr"}})
    kept = {n for n, record in enumerate(RECORDS) if record["lang"] != "fr"} - {7}
    assert set.union(*sides(tmp_path / "csv")) == kept
    for name, data in {
        "a.jsonl": json.dumps({"url": "x"}).encode(),
        "b.txt": "https://x.test/1".encode("utf-16-le"),
        "e.csv": b"# Exported today\nlink,why\nhttps://x.test/1,asked\n",
        "d.csv": b'url,why\n"https://x.test/1,asked\nhttps://x.test/2,asked\n',
        "c.csv": b"link;why\nhttps://x.test/1;asked\n",
    }.items():
        (tmp_path / name).write_bytes(data)
        with pytest.raises(CorpusforgeError, match="a value on each line"):
            choose(corpus, tmp_path / "refused", exclude=f"url={tmp_path / name}")


def test_lists_find_whole_floats_and_items_and_may_be_tables(tmp_path, out):
    rows = zip(unlike_texts(5), [1.0, 2.0, None, 4.0, 5.5], ["a", "b", "x", "xy", "c"], strict=True)
    records = [{"text": text, "id": id, "authors": ["z", name]} for text, id, name in rows]
    (tmp_path / "ids.txt").write_text("\nwhy\tid\nasked\t1\n\t5\n")
    manifest = build(records, out, exclude={"id": tmp_path / "ids.txt", "authors": ["x"]})
    assert in_rows(out) == {1, 3, 4} and manifest.corpus.removals[0].missing == 1


def test_a_grown_corpus_keeps_takedowns_out_and_claims_no_more(corpus, tmp_path, out):
    options = {"where": "lang != 'fr'", "exclude": {"url": [RECORDS[4]["url"]]}}
    choose(corpus, tmp_path / "cleared", **options)
    new = [
        {"text": text, "lang": "fr"} for text in (RECORDS[4]["text"], *unlike_texts(1, first=999))
    ]
    choose([tmp_path / "cleared", new], out)

    assert set.union(*sides(out)) & {4, 300, 301} == {301} and verify(out) == []
    assert (out / "README.md").read_text().count("it saw only 300 of the 302 documents") == 2


def test_text_that_is_given_as_validation_is_not_filtered(out):
    records = [{"text": text, "score": 5} for text in unlike_texts(4)]
    build(records, out, where="score > 3", validation_input=[{"text": records[0]["text"]}])
    assert sides(out) == ({1, 2, 3}, {4})


def test_an_earlier_releases_folder_is_sampled_and_filtered(tmp_path):
    old = shutil.copytree(STORED / "version-2" / "llama", tmp_path / "old")
    for name, sample in ("whole", None), ("low", 0.5), ("high", "0.5:1"):
        corpusforge.build(
            "llama", old, tmp_path / name, max_length=32, sample=sample, where="tokens > 0"
        )
    low, high = in_rows(tmp_path / "low"), in_rows(tmp_path / "high")
    assert low and high and not low & high and low | high == in_rows(tmp_path / "whole")


def test_kept_fields_carry_over_to_new_files(corpus, out):
    choose(
        [corpus, [{"text": unlike_texts(1, first=999)[0], "lang": "sv"}]], out, where="lang >= 'fr'"
    )
    assert 300 in set.union(*sides(out))
