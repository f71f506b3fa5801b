import csv
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import corpusforge
from corpusforge.report.summary import summarise
from corpusforge.text.buffers import Texts
from corpusforge.text.tokenizer import Tokenizer
from tests.building import shard_bytes, shard_rows, write_jsonl
from tests.dedup.support import build, unlike_texts

GPT2 = "openai-community/gpt2"


def origins(folder):
    data = corpusforge.load(folder)
    return {o.document: o for row in range(len(data)) for o in corpusforge.trace(data, row)}


def write_every_format(folder):
    """Gives each document's file, record, id and text. Some files share a part, some fill many."""
    folder.mkdir()
    names = ["a.jsonl", "b.jsonl", "c.jsonl", "d.jsonl", "e.json", "f.csv", "g.parquet"]
    names += ["h.jsonl.gz", "i.jsonl", "j.txt", "k.txt", "l.txt"]
    expected = []
    for name, count in zip(names, [3, 0, 2, 2, 4, 60, 60, 300, 90, 2, 0, 3], strict=True):
        texts, path = unlike_texts(count, first=len(expected)), folder / name
        ids = [n if name[0] in "cg" else f"{name} é{n}" for n in range(count)]
        records = [{"id": own, "text": text} for own, text in zip(ids, texts, strict=True)]
        if name.endswith("csv"):
            with path.open("w", encoding="utf-8") as stream:
                csv.writer(stream).writerows([["id", "text"], *map(dict.values, records)])
        elif name.endswith("parquet"):
            pq.write_table(pa.Table.from_pylist(records), path, row_group_size=7)
        elif name.endswith("txt"):
            path.write_text("\n\n".join(texts))
            ids = [""] * count
        elif name.endswith("json"):
            path.write_text(json.dumps(records, indent=1))
        else:
            data = (" " if name[0] == "d" else "\r\n").join(map(json.dumps, records)).encode()
            path.write_bytes(gzip.compress(data) if name.endswith("gz") else data)
        expected += [(name, n + 1, str(ids[n]), texts[n]) for n in range(count)]
    return expected


@pytest.mark.parametrize("fields", [[], ["id"]])
def test_each_row_leads_to_its_files_and_records(tmp_path, out, fields):
    expected = write_every_format(tmp_path / "web")
    settings = {"input.documents": "line"}
    manifest = build(tmp_path / "web", out, keep_fields=fields, settings=settings, workers=2)

    found = {number: origin[1:] for number, origin in origins(out).items()}
    assert found == {
        number: ("web", file, record, dict.fromkeys(fields, own))
        for number, (file, record, own, _) in enumerate(expected)
    }
    row = shard_rows(out)[5]
    assert [o.document for o in corpusforge.trace(out, 5)] == row["segment_documents"]
    for file, counts in manifest.corpus.counts_by_file():
        texts = [text for name, *_, text in expected if name == file]
        assert counts.documents == len(texts)
        assert counts.tokens == len(Tokenizer.load(GPT2).encode(Texts.from_strings(texts)).ids)
    assert (
        tmp_path.name not in (out / "manifest.json").read_text() + (out / "README.md").read_text()
    )


def test_kept_fields_may_be_nested_or_missing_and_change_no_shard(tmp_path, out):
    extras = [{"meta": {"url": "a.b/c"}, "tags": ["x", 1]}, {"meta": None, "tags": 2.5}, {}]
    records = [{"text": t, **extra} for t, extra in zip(unlike_texts(3), extras, strict=True)]
    source = write_jsonl(tmp_path / "a.jsonl", records)
    build(source, out, keep_fields=["meta.url", "tags"])
    build(source, tmp_path / "plain")

    values = [tuple(origin.fields.values()) for _, origin in sorted(origins(out).items())]
    assert values == [("a.b/c", '["x", 1]'), ("", "2.5"), ("", "")]
    assert shard_bytes(out) == shard_bytes(tmp_path / "plain")
    for name, said in ("urll", "no record has a field urll"), ("text", "is tokenised"):
        with pytest.raises(corpusforge.CorpusforgeError, match=said):
            build(source, tmp_path / "wrong", keep_fields=name)


def test_broken_records_keep_their_numbers(tmp_path, out):
    texts, broken = unlike_texts(90), {1, 2, 30, 31, 50, 77}
    bad = {"jsonl": [b"{oops", b'{"text": 5}', b'{"text": "\xff"}'], "csv": [b"a,b,c", b"0,\xff"]}
    for name, count in {"a.jsonl": 4, "b.jsonl": 3, "c.jsonl": 90, "d.csv": 90}.items():
        kinds = bad[name.split(".")[1]]
        form = b"%d,%s" if name == "d.csv" else b'{"id": %d, "text": "%s"}'
        lines = [
            kinds[n % len(kinds)] if n in broken else form % (n, texts[n - 1].encode())
            for n in range(1, count + 1)
        ]
        (tmp_path / name).write_bytes(b"\n".join([b"id,text"] * (name == "d.csv") + lines))
    settings = {"input.broken_records": "skip"}
    build(f"{tmp_path}/?.*", out, keep_fields="id", settings=settings)

    found = origins(out).values()
    assert len(found) == 2 + 1 + 84 + 84
    assert [origin.record for origin in found] == [int(origin.fields["id"]) for origin in found]


def test_sources_are_in_the_summary_and_the_card_and_may_move(tmp_path, out):
    for language, files in ("en", 11), ("fr", 2):
        (folder := tmp_path / language / "web").mkdir(parents=True)
        for number in range(files):
            write_jsonl(folder / f"{number}.jsonl", unlike_texts(2, first=2 * number))
    manifest = build([tmp_path / "en/web", tmp_path / "fr/web"], out, dedup="exact")

    lines = [line for heading, line in summarise(manifest) if heading == "  from"]
    assert [line.split(",")[0] for line in lines] == ["en/web: 22 documents", "fr/web: 4 documents"]
    assert lines[1].endswith("removed 4 as exact copies")
    assert "'fr/web': 4 documents" in (out / "README.md").read_text()

    moved = (tmp_path / "fr/web").rename(tmp_path / "french")
    build([tmp_path / "en/web", moved], out, dedup="exact")
    assert str(next(corpusforge.removed(out)).origin) == "french/0.jsonl, record 1"


def test_the_commands(tmp_path, out, command):
    texts = unlike_texts(60, 80)
    records = [{"text": text, "url": f"<b>{n}"} for n, text in enumerate(texts)]
    source = write_jsonl(tmp_path / "a.jsonl", [*records, texts[0], f"New! {texts[1]}"])
    test, own = (write_jsonl(tmp_path / f"{n}.jsonl", texts[n : 2 * n - 1]) for n in (2, 9))
    options = "--dedup", "near", "--decontaminate", test, "--validation-input", own
    code, said, _ = command(
        "build", "gpt2", source, "-o", out, "--max-length=64", *options, "--keep-field=url"
    )
    assert code == 0 and "2.jsonl: items found: 1 of 1; documents removed: 1" in said

    code, said, _ = command("inspect", out, "--check", "--html", tmp_path / "page.html")
    pair = "a.jsonl, record 62 nearly copies a.jsonl, record 2, url <b>1"
    assert code == 0 and pair in said and f"New! {texts[1][:20]}" in said
    assert pair.replace("<b>", "&lt;b&gt;") in (tmp_path / "page.html").read_text("utf-8")
    report = json.loads(command("inspect", out, "--json")[1])
    assert [source["documents"] for source in report["sources"]] == [62, 8]

    listed = list(map(json.loads, command("inspect", out, "--removed")[1].splitlines()))
    assert [(own["record"], own["reason"], own["match"]["file"]) for own in listed] == [
        (3, "benchmark", "2.jsonl"),
        *((record, "exact", "9.jsonl") for record in range(10, 18)),
        (61, "exact", "a.jsonl"),
        (62, "near", "a.jsonl"),
    ]
    number = shard_rows(out)[7]["segment_documents"][0]
    assert (
        f"a.jsonl, record {number + 1}, url <b>{number}" in command("inspect", out, "--row", 7)[1]
    )
    said = json.loads(command("inspect", out, "--row", 0, "--split", "validation", "--json")[1])
    assert said["origins"][0]["file"] == "9.jsonl"
    assert "only 0 to" in command("inspect", out, "--row", -1)[2]


@pytest.mark.parametrize("options", [{}, {"batching": "bucketed", "steps": 90}])
def test_a_loader_traces_any_step(tmp_path, options):
    for name, first in ("a", 0), ("b", 50):
        build(
            write_jsonl(tmp_path / f"{name}.jsonl", unlike_texts(30, first=first)), tmp_path / name
        )
    folders = [tmp_path / "a", tmp_path / "b"]
    loader = corpusforge.Loader(folders, 8, tensors="numpy", **options)
    rows = [shard_rows(folder) for folder in folders]

    for batch in [batch for _ in range(1 if options else 3) for batch in loader][::7]:
        traced = [[(o.file, o.document) for o in row.origins] for row in loader.trace(batch.step)]
        assert traced == [
            [(f"{'ab'[source]}.jsonl", number) for number in rows[source][row]["segment_documents"]]
            for source, row in zip(batch.sources, batch.indices, strict=True)
        ]
