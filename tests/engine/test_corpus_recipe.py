"""The recipe `corpus` stops before rows, and all that is made from it is as from the text."""

import json

import numpy as np
import pytest
import tokenizers

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.engine.verify import verify
from corpusforge.export.export import export
from tests.building import made_up_texts, records_for, shard_bytes, write_jsonl
from tests.engine.support import After, build, contents, flip_a_bit, interrupt, tiny_tokenizer

TEXTS = made_up_texts(60)


def build_corpus(source, output, **options):
    options = {"tokenizer": tiny_tokenizer(), "validation": 0.15, "workers": 1, **options}
    return corpusforge.build("corpus", source, output, **options)


def library_ids(texts):
    library = tokenizers.Tokenizer.from_file(str(tiny_tokenizer()))
    return [encoding.ids for encoding in library.encode_batch(texts)]


@pytest.fixture
def corpus(source, tmp_path):
    build_corpus(source, tmp_path / "corpus")
    return tmp_path / "corpus"


def test_the_summary_and_the_card_count_the_librarys_tokens(source, out, command, tmp_path):
    options = "-o", out, "--tokenizer", tiny_tokenizer(), "--validation", 0.15
    code, summary, _ = command("build", "corpus", source, *options)

    counts = build(source, tmp_path / "rows", "roberta").counts
    tokens = {split: tasks["main"].text_tokens for split, tasks in counts.items()}
    assert sum(tokens.values()) == sum(map(len, library_ids(TEXTS)))
    card, summary = (out / "README.md").read_text(), " ".join(summary.split())
    for split, count in tokens.items():
        assert f"{split.capitalize()} {count:,} tokens" in summary
        assert f"| {split} | {count:,} |" in card
    assert code == 0 and not shard_bytes(out) and verify(out) == []


@pytest.mark.parametrize("recipe", ["bert", "gpt2", "elmo"])
def test_rows_from_it_are_those_from_the_text(recipe, tmp_path, out):
    records = [{"text": text, "id": f"n{n}"} for n, text in enumerate(TEXTS + TEXTS[:9])]
    source = write_jsonl(tmp_path / "in.jsonl", records)
    (benchmark := tmp_path / "test.txt").write_text(f"{TEXTS[20]}\n{TEXTS[21]}\n")
    choices = {"dedup": "near", "decontaminate": benchmark, "keep_fields": "id"}
    direct = build(source, tmp_path / "direct", recipe, **choices)
    build_corpus(source, tmp_path / "corpus", **choices)

    source.unlink()
    build(tmp_path / "corpus", out, recipe, tokenizer=None)

    assert shard_bytes(out) == shard_bytes(tmp_path / "direct") != {}
    assert direct.corpus.input_counts[0].removed.keys() == {"exact", "benchmark"}
    removed = list(corpusforge.removed(tmp_path / "corpus"))
    assert removed == list(corpusforge.removed(tmp_path / "direct"))
    assert removed[-1].origin.fields == {"id": "n68"}


@pytest.mark.parametrize("format", ["megatron", "llmc", "olmo"])
def test_its_exports_are_a_decoders(format, source, tmp_path):
    build_corpus(source, tmp_path / "corpus")
    build(source, tmp_path / "gpt2", "gpt2")
    for name in "corpus", "gpt2":
        export(tmp_path / name, tmp_path / f"{name}-export", format)

    assert contents(tmp_path / "corpus-export") == contents(tmp_path / "gpt2-export")


def test_documents_end_with_the_separator_of_an_encoders_tokenizer(source, out, tmp_path):
    build_corpus(source, tmp_path / "corpus", validation=0)
    export(tmp_path / "corpus", out, "nanogpt")

    ids = np.fromfile(out / "train.bin", "<u2")
    *documents, rest = (own.tolist() for own in np.split(ids, np.flatnonzero(ids == 3) + 1))
    assert sorted(documents) == sorted([*own, 3] for own in library_ids(TEXTS)) and not rest


def test_whatever_needs_rows_names_the_command_that_makes_them(corpus, out, command):
    advice = f"corpusforge build RECIPE {corpus} -o DIR"
    for use in (
        lambda: corpusforge.load(corpus),
        lambda: corpusforge.Loader(corpus, batch_size=2),
        lambda: export(corpus, out, "parquet"),
        lambda: export(corpus, out, "mds"),
    ):
        with pytest.raises(CorpusforgeError, match=advice):
            use()
    for words in ("train", corpus, "-o", out), ("inspect", corpus, "--row", 0):
        code, _, messages = command(*words)
        assert code == 1 and advice in messages
    assert not out.exists()


def test_turns_go_to_rows_and_are_not_run_together_in_an_export(tmp_path, out):
    source = write_jsonl(tmp_path / "in.jsonl", records_for("ernie-dialogue", "made-up", 60))
    build_corpus(source, tmp_path / "corpus", settings={"input.records": "dialogue"})
    build(source, tmp_path / "direct", "ernie-dialogue")
    build(tmp_path / "corpus", out, "ernie-dialogue")

    assert shard_bytes(out) == shard_bytes(tmp_path / "direct") != {}
    with pytest.raises(CorpusforgeError, match="cannot carry the turns"):
        export(tmp_path / "corpus", tmp_path / "flat", "megatron")


def test_it_is_inspected_and_datasets_reads_it(corpus, command, tmp_path, monkeypatch):
    code, report, _ = command("inspect", corpus, "--check", "--html", tmp_path / "page.html")
    assert code == 0 and "60 documents" in report
    assert "60 documents" in (tmp_path / "page.html").read_text()
    assert json.loads(command("inspect", corpus, "--json")[1])["sources"][0]["documents"] == 60

    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    loaded = datasets.load_dataset(str(corpus), cache_dir=str(tmp_path / "cache"))
    assert list(loaded["documents"]["ids"]) == library_ids(TEXTS)


def test_it_is_resumed_and_repaired(source, corpus, out):
    with pytest.raises(KeyboardInterrupt):
        build_corpus(source, out, progress=After("Tokenising", 2, interrupt))
    manifest = build_corpus(source, out)
    for path in manifest.corpus.parts[1].path, "tokens.arrow", "tokenizer.json":
        flip_a_bit(out / path)
    assert len(verify(out)) == 3

    build_corpus(source, out)
    assert contents(out) == contents(corpus)


def test_a_key_of_rows_is_refused_but_a_model_may_give_one(source, out):
    with pytest.raises(CorpusforgeError, match="max_length has no effect, as this recipe makes no"):
        build_corpus(source, out, max_length=64)
    manifest = build_corpus(source, out, tokenizer=None, model="openai-community/gpt2")
    assert manifest.frame.closing == (50256,)


def test_dialogues_in_rows_of_text_are_documents(tmp_path, out):
    records = records_for("ernie-dialogue", "made-up", 30)
    options = {"validation": 0, "workers": 1}
    corpusforge.build("gpt2", [{"text": "\n".join(r["turns"])} for r in records], out, **options)
    options |= {"settings": {"input.records": "dialogue"}, "keep_fields": ["turns"]}
    corpusforge.build("gpt2", records, tmp_path / "chat", **options)
    assert shard_bytes(tmp_path / "chat") == shard_bytes(out) != {}
