import shutil

import pytest

import corpusforge
from corpusforge.engine.inputs import raw
from corpusforge.engine.verify import verify
from tests.building import BPE, ROOT, made_up_texts, shard_bytes, term_lists, write_jsonl
from tests.dedup.support import build, in_rows, removals, unlike_texts
from tests.engine.support import contents, flip_a_bit


def shifted(documents, by):
    return {number + by for number in documents}


@pytest.fixture
def files(tmp_path):
    return [write_jsonl(tmp_path / f"{n}.jsonl", unlike_texts(50, first=50 * n)) for n in range(3)]


def test_folders_and_new_files_give_the_shards_of_all_the_text(files, tmp_path, out, monkeypatch):
    build(files, tmp_path / "whole", validation=0.2)
    build(files[0], tmp_path / "a", validation=0.2)
    build(files[2], tmp_path / "c", "gpt3", validation=0.2)
    bodies = [{"body": text, "id": n} for n, text in enumerate(unlike_texts(50, first=50))]
    inputs = [tmp_path / "a", write_jsonl(files[1], bodies), tmp_path / "c", tmp_path / "a"]
    tokenised, write = [], raw.write_part
    monkeypatch.setattr(raw, "write_part", lambda *a: tokenised.append(a[2]) or write(*a))
    options = {"validation": None, "text_field": "body", "keep_fields": "id"}
    manifest = build(inputs, out, **options)

    assert shard_bytes(out) == shard_bytes(tmp_path / "whole")
    assert sum(len(documents.hashes) for documents in tokenised) == 50
    assert not manifest.corpus.verdicts and verify(out) == []
    for row in range(0, 200, 9):
        for number, _, file, record, fields in corpusforge.trace(out, row):
            assert (file, record) == (f"{number // 50}.jsonl", number % 50 + 1)
            assert fields == {"id": str(record - 1) if file == "1.jsonl" else ""}

    whole = contents(out)
    for part in manifest.corpus.parts:
        flip_a_bit(out / part.path)
    build(inputs, out, **options)
    assert contents(out) == whole


def test_documents_keep_their_side_under_different_rules(files, tmp_path, out):
    build(files[0], a := tmp_path / "a", validation=0)
    build(files[:2], b := tmp_path / "b", validation=0.3)
    manifest = build([a, b, files[2]], out, validation=0.5)

    held = in_rows(b, "validation")
    new = in_rows(out, "validation") - shifted(held, 50)
    assert in_rows(out, "validation") > shifted(held, 50) and min(new) >= 150 and len(new) > 15
    assert removals(out) == {"exact": {n: n + 50 for n in held if n < 50}}
    assert in_rows(out) - set(range(150, 200)) == set(range(50)) - held | shifted(in_rows(b), 50)
    assert manifest.corpus.verdicts

    build(out, again := tmp_path / "again", "gpt3", validation=None, seed=1)
    assert (in_rows(again), removals(again)) == (in_rows(out), removals(out))
    assert in_rows(again, "validation") == in_rows(out, "validation")
    next(iter(corpusforge.Loader([out, again], 2, tensors="numpy")))
    with pytest.raises(corpusforge.CorpusforgeError, match="holds out for validation"):
        next(iter(corpusforge.Loader([out, a], 2, tensors="numpy")))


@pytest.mark.parametrize("dedup", [None, "near"])
def test_a_validation_input_is_the_whole_split_and_its_copies_leave_training(tmp_path, out, dedup):
    texts = unlike_texts(300, 80)
    source = write_jsonl(tmp_path / "a.jsonl", [*texts, texts[0], texts[9]])
    own = write_jsonl(tmp_path / "dev.jsonl", [texts[0], f"{texts[1]} More.", "Its own text."])
    build(source, out, validation=None, validation_input=own, dedup=dedup)

    assert in_rows(out, "validation") == {302, 303, 304}
    expected = {"exact": {0: 302, 300: 302}}
    if dedup:
        expected = {"exact": expected["exact"] | {301: 9}, "near": {1: 303}}
    assert removals(out) == expected
    assert in_rows(out) == set(range(302)).difference(*expected.values())


def test_removals_are_inherited_and_new_text_is_compared_with_the_old(files, tmp_path, out):
    texts = unlike_texts(4, 80, first=900)
    old = write_jsonl(tmp_path / "old.jsonl", [*texts, texts[0]])
    tests = [write_jsonl(tmp_path / f"test-{n}.jsonl", [texts[n]]) for n in (1, 2)]
    build(old, tmp_path / "a", dedup="exact", decontaminate=tests[0])
    new = write_jsonl(tmp_path / "new.jsonl", [f"{texts[3]} More."])
    build([files[0], tmp_path / "a", new], out, dedup="near", decontaminate=tests[1])

    assert removals(out) == {"exact": {54: 50}, "near": {55: 53}, "benchmark": {51: 0, 52: 1}}
    assert [found.match.file for found in corpusforge.removed(out)][:2] == [t.name for t in tests]


def test_two_samples_of_one_corpus_have_its_validation_once(files, tmp_path, out):
    build(files[0], whole := tmp_path / "whole", validation=0.2)
    for name, sample in ("a", "0:0.5"), ("b", "0.5:1"):
        build(whole, tmp_path / name, validation=None, sample=sample)
    build([tmp_path / "a", tmp_path / "b"], out, validation=None)

    assert in_rows(out, "validation") == in_rows(whole, "validation") != set()
    assert sorted(number % 50 for number in in_rows(out)) == sorted(in_rows(whole))


def test_inputs_of_one_name_are_different_sources(tmp_path, out):
    for number, name in enumerate("abcd"):
        (folder := tmp_path / name / "raw").mkdir(parents=True)
        write_jsonl(folder / "web.jsonl", unlike_texts(5, first=5 * number))
    inputs = [tmp_path / name / "raw/web.jsonl" for name in "abcd"]
    for number, name in enumerate(["old", "new"]):
        build(inputs[number], tmp_path / name)
        inputs[number] = tmp_path / name
    manifest = build(inputs, out, where="source == 'new/web.jsonl'")

    sources = [counts.source for counts in manifest.corpus.input_counts]
    assert sources == ["old/web.jsonl", "new/web.jsonl", "c/raw/web.jsonl", "d/raw/web.jsonl"]
    assert in_rows(out) == set(range(5, 10))


def test_an_earlier_releases_folder_takes_the_chat_template_of_a_new_one(files, tmp_path, out):
    old = shutil.copytree(ROOT / "tests/stored/version-2/dedup", tmp_path / "old")
    (tokenizer := tmp_path / "tokenizer").mkdir()
    shutil.copy(old / "tokenizer.json", tokenizer)
    (tokenizer / "tokenizer_config.json").write_text('{"chat_template": "{{ messages }}"}')
    build(files[0], tmp_path / "new", tokenizer=tokenizer)
    build([old, tmp_path / "new"], out, validation=None)

    assert "{{ messages }}" in (out / "tokenizer_config.json").read_text()


def test_new_text_gets_the_folders_units(tmp_path, out):
    files = [write_jsonl(tmp_path / f"{n}.jsonl", made_up_texts(20, seed=n)) for n in range(2)]
    for inputs, folder in (files[:1], "a"), (files, "whole"), ([tmp_path / "a", files[1]], "out"):
        build(inputs, tmp_path / folder, "ernie", settings=term_lists())

    assert shard_bytes(out) == shard_bytes(tmp_path / "whole")


def test_a_folder_of_the_first_release_grows(tmp_path, out):
    old = shutil.copytree(ROOT / "tests/stored/version-1/bert-wwm", tmp_path / "old")
    stored = corpusforge.load(old).manifest
    build(old, alone := tmp_path / "alone", "roberta", validation=None)
    texts = made_up_texts(30, seed=77)
    source = write_jsonl(tmp_path / "new.jsonl", texts * 2)
    build([old, source], out, "roberta", validation=None, dedup="exact")

    count = stored.corpus.total("documents")
    for split in "train", "validation":
        assert in_rows(out, split) & set(range(count)) == in_rows(alone, split)
    assert removals(out) == {"exact": {count + 30 + n: count + n for n in range(30)}}
    origin = corpusforge.trace(old, 0)[0]
    assert (origin.file, origin.record) == (stored.corpus.inputs[0]["name"], origin.document + 1)


def test_folders_of_different_tokenizers_are_refused(files, tmp_path, out):
    build(files[0], tmp_path / "a")
    build(files[1], tmp_path / "b", tokenizer=BPE)
    with pytest.raises(corpusforge.CorpusforgeError, match="different tokenizers"):
        build([tmp_path / "a", tmp_path / "b"], out)


def test_tokens_that_a_recipe_added_are_no_difference(files, tmp_path, out):
    build(files[0], tmp_path / "a")
    build(files[1], tmp_path / "b", "fim", tokenizer="openai-community/gpt2")
    build([tmp_path / "a", tmp_path / "b"], out)

    assert in_rows(out) == set(range(100)) and verify(out) == []
