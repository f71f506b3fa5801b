"""One identity of a document decides the split, exact copies and leaks."""

import random
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pytest
import tokenizers

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.storage.location import locate
from corpusforge.store.corpus import view_part
from corpusforge.store.identity import Identifier, hash_ids
from corpusforge.store.leaks import require_no_leak
from corpusforge.store.manifest import read_manifest
from corpusforge.store.tokenizers import stored_tokenizer
from corpusforge.text.token_bytes import decode_bytes
from tests.building import UNIGRAM, WORDPIECE, write_jsonl
from tests.dedup.support import build, in_rows, unlike_texts

SMOLLM = "HuggingFaceTB/SmolLM2-135M"
MARKED = {"text.keep_special_tokens": ["<|im_start|>"]}
STORED = Path(__file__).parents[1] / "stored"
PIECES = [
    "tide",
    " rose",
    ".",
    ");",
    "=" * 70,
    "-" * 9,
    "海水涨了",
    "é",
    " ",
    "\n",
    "1234567",
    "'s",
]


def tokenizer_that_joins_line_breaks(folder):
    """As Llama 3's does, it has tokens such as ");\\n"."""
    tokenizer, steps = tokenizers.Tokenizer(tokenizers.models.BPE()), tokenizers.pre_tokenizers
    pattern = tokenizers.Regex(r" ?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+")
    bytes_ = steps.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = steps.Sequence([steps.Split(pattern, "isolated"), bytes_])
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=420, initial_alphabet=bytes_.alphabet(), special_tokens=["<|endoftext|>"]
    )
    tokenizer.train_from_iterator(awkward_texts(), trainer)
    tokenizer.save(str(folder / "joins.json"))
    return str(folder / "joins.json")


def awkward_texts():
    rng = random.Random(0)
    ends = "", "\n", "\r\n", " \n\n", " " * 200
    bodies = ("".join(rng.choices(PIECES, k=rng.randint(0, 30))) for _ in range(400))
    return [f"a{body}{rng.choice(ends)}" for body in bodies]


@pytest.mark.parametrize("name", [None, SMOLLM, WORDPIECE, UNIGRAM])
def test_an_identity_is_the_hash_of_the_librarys_ids_for_the_trimmed_text(tmp_path, out, name):
    name, texts = name or tokenizer_that_joins_line_breaks(tmp_path), awkward_texts()
    options = {"tokenizer": name, "settings": {"text.max_unknown": 1}, "workers": 1}
    manifest = corpusforge.build("corpus", texts, out, **options)

    library = tokenizers.Tokenizer.from_file(str(out / "tokenizer.json"))
    ids = [library.encode(text.rstrip(), add_special_tokens=False).ids for text in texts]
    wanted = [hash_ids(np.array(own, np.uint32), np.array([0, len(own)]))[0] for own in ids]
    parts = [view_part(out / part.path) for part in manifest.corpus.parts]
    assert np.concatenate([part.id_hashes for part in parts]).tolist() == wanted
    identifier = Identifier.of(stored_tokenizer(locate(out), manifest), manifest.recipe.text)
    assert np.concatenate([identifier.of_part(part) for part in parts]).tolist() == wanted


def test_markers_and_final_line_breaks_make_no_other_document(tmp_path, out):
    texts = [f"{text} <|im_start|> x" for text in unlike_texts(60, 8)]
    options = {"tokenizer": SMOLLM, "validation": 0.3}
    build(texts, tmp_path / "a", **options)
    build([text + "\n" for text in texts], tmp_path / "b", settings=MARKED, **options)

    assert in_rows(tmp_path / "a", "validation") == in_rows(tmp_path / "b", "validation") != set()
    build([tmp_path / "a", tmp_path / "b"], out, validation=None, dedup="exact")
    assert in_rows(out) | in_rows(out, "validation") == set(range(60))


def test_a_dialogues_identity_ignores_the_final_white_space_of_its_turns(tmp_path, out):
    pairs = [("Hello.", "Good day."), ("Hello.\n", "Good day. \n"), ("", "Hello."), ("Hello. ",)]
    records = [{"messages": [{"role": "user", "content": text} for text in own]} for own in pairs]
    source, settings = write_jsonl(tmp_path / "a.jsonl", records), {"input.records": "dialogue"}
    manifest = corpusforge.build("corpus", source, out, tokenizer=SMOLLM, settings=settings)

    [part] = [view_part(out / part.path) for part in manifest.corpus.parts]
    first, second, third, fourth = part.id_hashes.tolist()
    assert first == second != third == fourth
    identifier = Identifier.of(stored_tokenizer(locate(out), manifest), manifest.recipe.text)
    assert identifier.of_part(part).tolist() == part.id_hashes.tolist()


def mix(*folders):
    require_no_leak({Path(own).name: (read_manifest(own), locate(own)) for own in folders})


def test_one_leaked_document_is_found_without_the_corpus(tmp_path):
    texts = [f"Report {number} is here." for number in range(30_000)]
    build(texts[:60], tmp_path / "small", validation=0.3)
    held = sorted(in_rows(tmp_path / "small", "validation"))
    others = [text for number, text in enumerate(texts) if number not in held]
    build(others, tmp_path / "clean")
    build([*others, texts[held[0]] + "\n"], tmp_path / "large")
    build(texts[100:200], tmp_path / "given", validation_input=iter(texts[-1:]))
    for name in "small", "clean", "large", "given":
        shutil.rmtree(tmp_path / name / "corpus")

    mix(tmp_path / "small", tmp_path / "clean")
    with pytest.raises(CorpusforgeError, match="large trains on 1 of the documents that small"):
        mix(tmp_path / "clean", tmp_path / "large", tmp_path / "small")
    with pytest.raises(CorpusforgeError, match="clean trains on 1 of the documents that given"):
        mix(tmp_path / "given", tmp_path / "clean")


def test_folders_of_one_rule_mix_without_reading_a_file(tmp_path):
    for name, texts in ("a", unlike_texts(80)), ("b", unlike_texts(80, first=40)):
        build(texts, tmp_path / name, validation=0.2)
        shutil.rmtree(tmp_path / name / "identities")
    mix(tmp_path / "a", tmp_path / "b")
    build(unlike_texts(9), tmp_path / "c")
    with pytest.raises(CorpusforgeError, match=r"identities.* is missing"):
        mix(tmp_path / "a", tmp_path / "c")


def test_one_file_that_is_cut_in_two_ways_is_refused(tmp_path):
    texts = unlike_texts(120, 6)
    blocks = ("\n".join(texts[n : n + 3]) for n in range(0, len(texts), 3))
    (source := tmp_path / "all.txt").write_text("\n\n".join(blocks))
    for way in "line", "block":
        build(source, tmp_path / way, validation=0.3, settings={"input.documents": way})
    with pytest.raises(CorpusforgeError, match="cut it into documents differently"):
        mix(tmp_path / "line", tmp_path / "block")


def test_dialogues_with_and_without_their_turns_are_refused(tmp_path):
    turns = [[{"role": "user", "content": text}] * 2 for text in unlike_texts(20, 6)]
    source = write_jsonl(tmp_path / "chats.jsonl", [{"messages": own} for own in turns])
    for way in "text", "dialogue":
        options = {"validation": 0.3, "tokenizer": WORDPIECE, "workers": 1}
        corpusforge.build(
            "corpus", source, tmp_path / way, settings={"input.records": way}, **options
        )
    with pytest.raises(CorpusforgeError, match="cut it into documents differently"):
        mix(tmp_path / "text", tmp_path / "dialogue")


def test_an_earlier_releases_validation_is_known_in_new_text(tmp_path, out, monkeypatch):
    old = shutil.copytree(STORED / "version-1" / "bert-wwm", tmp_path / "old")
    manifest, held = read_manifest(old), in_rows(old, "validation")
    tokenizer = stored_tokenizer(locate(old), manifest)
    ids = pa.ipc.open_file(old / manifest.corpus.parts[0].path).read_all()["ids"].to_pylist()
    texts = [decode_bytes(tokenizer, np.array(own)).decode() + "\n" for own in ids]
    source = write_jsonl(tmp_path / "again.jsonl", texts)
    build(source, tmp_path / "new", "roberta", tokenizer=old / "tokenizer.json")

    with pytest.raises(CorpusforgeError, match=f"new trains on {len(held)} of the documents"):
        mix(old, tmp_path / "new")
    build([old, source], out, "roberta", validation=None)
    sides = [{n % len(ids) for n in in_rows(out, split)} for split in ("train", "validation")]
    assert held <= sides[1] and not sides[0] & sides[1]
    build(old, tmp_path / "child", "roberta", validation=None, sample=0.8)
    mix(old, tmp_path / "child")

    fsspec.filesystem("memory").put(str(old), url := f"memory://{tmp_path.name}", recursive=True)
    with pytest.raises(CorpusforgeError, match=f"new trains on {len(held)} of the documents"):
        mix(url, tmp_path / "new")
    monkeypatch.setattr("corpusforge.store.leaks._MOST_DECODED", 100)
    with pytest.raises(CorpusforgeError, match=r"too large.* `corpusforge build RECIPE"):
        mix(old, tmp_path / "new")
    with pytest.raises(CorpusforgeError, match=f"new trains on {len(held)} of the documents"):
        mix(tmp_path / "child", tmp_path / "new")
    shutil.rmtree(old / "corpus")
    mix(old, tmp_path / "child")


def test_the_card_claims_a_benchmark_only_for_the_text_that_was_searched(tmp_path, out):
    item, *texts = unlike_texts(9)
    claim = "Training was cleared of these benchmarks"
    build(texts[:4], tmp_path / "a", decontaminate=[item])
    build(tmp_path / "a", tmp_path / "child", sample=0.9)
    build([tmp_path / "a", [item, *texts[4:]]], tmp_path / "grown")
    build(tmp_path / "grown", tmp_path / "later")
    build(tmp_path / "grown", out, decontaminate=[item])
    build(tmp_path / "grown", tmp_path / "other", decontaminate=[texts[0]])  # of the same name

    assert claim not in (tmp_path / "other" / "README.md").read_text()
    names = "a", "child", "grown", "later", out.name
    claims = [claim in (tmp_path / name / "README.md").read_text() for name in names]
    assert claims == [True, True, False, False, True]
