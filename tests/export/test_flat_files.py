"""Flat token files hold the library's ids, framed and laid out as each trainer reads them."""

import gzip
import pickle
import struct

import numpy as np
import pytest
from tokenizers import Tokenizer, models
from typer.testing import CliRunner

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.cli import app
from corpusforge.export import flat
from tests.building import WORDPIECE, built, made_up_texts, shard_rows, write_jsonl
from tests.export.readers import needs_readers, read
from tests.export.support import export_in_order

END = 50256
WITH_START = {"tokenizer": WORDPIECE, "settings": {"text.special_tokens.start": "[CLS]"}}
CHAT_START = {"validation": 0, "settings": {"text.special_tokens.start": "<|im_start|>"}}


def large():
    return built("gpt2", tokenizer="FacebookAI/xlm-roberta-base", documents=20, validation=0)


def ids_in(folder, texts):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]


def documents(folder, split="train", before=(), after=(END,), count=100):
    """The library's ids of the documents that this split's rows come from."""
    numbers = {number for row in shard_rows(folder, split) for number in row["segment_documents"]}
    every = ids_in(folder, made_up_texts(count))
    return [[*before, *every[number], *after] for number in sorted(numbers)]


def packed(lists, code="H"):
    return b"".join(struct.pack(f"<{len(ids)}{code}", *ids) for ids in lists)


def build(folder, texts, recipe="gpt2", **options):
    source = write_jsonl(folder.with_suffix(".jsonl"), texts)
    corpusforge.build(recipe, source, folder, workers=1, **{"validation": 0} | options)
    return folder


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(flat, "_LEAST_TOKENS", 2000)
    for name in "llmc", "datatrove", "olmo":
        monkeypatch.setitem(flat.LAYOUTS, name, flat.LAYOUTS[name]._replace(file_tokens=3000))


def test_nanogpt_s_files_are_bare_ids_with_the_end_token_after_each_document(tmp_path):
    export_in_order(built("gpt2"), tmp_path, "nanogpt")
    names = {"train.bin", "val.bin", "tokenizer.json", "tokenizer_config.json"}
    assert {path.name for path in tmp_path.iterdir()} == names
    for name, split in ("train.bin", "train"), ("val.bin", "validation"):
        assert (tmp_path / name).read_bytes() == packed(documents(built("gpt2"), split))


def test_nanogpt_is_told_of_another_vocabulary_and_gets_its_start_token(tmp_path):
    folder = built("gpt2", validation=0, **WITH_START)
    _, notes = export_in_order(folder, tmp_path, "nanogpt")
    assert (tmp_path / "train.bin").read_bytes() == packed(documents(folder, "train", [101], [102]))
    assert pickle.loads((tmp_path / "meta.pkl").read_bytes()) == {"vocab_size": 30522}
    assert "no validation" in " ".join(notes)


def test_llmc_s_files_have_a_header_and_the_separator_first(tmp_path):
    folder = build(tmp_path / "in", ["Hello world", "", "Hello"])
    export_in_order(folder, tmp_path / "out", "llmc")
    header = bytes.fromhex("88d83401 01000000 05000000") + bytes(1012)
    ids = bytes.fromhex("50c4 883c e303 50c4 883c")
    assert (tmp_path / "out/train_000000.bin").read_bytes() == header + ids

    folder = built("gpt2", validation=0, **WITH_START)
    export_in_order(folder, tmp_path / "start", "llmc")
    expected = packed(documents(folder, "train", [101], [102]))
    assert (tmp_path / "start/train_000000.bin").read_bytes()[1024:] == expected


def test_a_large_vocabulary_gets_llama_3_s_header_and_no_nanogpt_file(tmp_path):
    export_in_order(large(), tmp_path / "llmc", "llmc")
    ids = packed(documents(large(), "train", [2], [], 20), "I")
    header = struct.pack("<256i", 20240801, 7, len(ids) // 4, *[0] * 253)
    assert (tmp_path / "llmc/train_000000.bin").read_bytes() == header + ids
    with pytest.raises(CorpusforgeError, match="at most 65,536 ids, and the vocabulary has 250,0"):
        export_in_order(large(), tmp_path / "nanogpt", "nanogpt")
    assert not (tmp_path / "nanogpt").exists()


def test_files_end_between_documents_and_none_is_short(tmp_path, small_files):
    counts, _ = export_in_order([built("gpt2")] * 2, tmp_path, "llmc")
    files = [path.read_bytes() for path in sorted(tmp_path.glob("train_*.bin"))]
    sizes = [struct.unpack_from("<i", file, 8)[0] for file in files]
    assert [1024 + 2 * size for size in sizes] == list(map(len, files))
    assert all(3000 <= size < 3300 for size in sizes[:-1]) and 2000 <= sizes[-1] < 5300
    assert {file[1024:1026] for file in files} == {packed([[END]])}
    expected = packed(documents(built("gpt2"), "train", [END], [])) * 2
    assert b"".join(file[1024:] for file in files) == expected
    assert counts["train_*.bin"] == len(expected) // 2


def test_the_command_joins_folders_in_order_and_names_what_it_leaves_out(tmp_path):
    texts = made_up_texts(5, seed=1)
    other = build(tmp_path / "in", texts, "roberta", tokenizer=WORDPIECE)
    plain = built("bert")
    command = ["export", other, plain, "--format=nanogpt", "--no-shuffle", "-o", tmp_path / "out"]
    result = CliRunner().invoke(app, list(map(str, command)))
    assert result.exit_code == 0 and "tokens" in result.stdout
    assert "masks and labels are left out" in result.stderr
    expected = [[101, *ids, 102] for ids in ids_in(other, texts)]
    expected += documents(plain, "train", [101], [102])
    assert (tmp_path / "out/train.bin").read_bytes() == packed(expected)
    held_out = packed(documents(plain, "validation", [101], [102]))
    assert (tmp_path / "out/val.bin").read_bytes() == held_out


@pytest.mark.parametrize(
    ("other", "why"),
    [
        (lambda: built("gpt2"), "different tokenizers"),
        (lambda: built("gpt2", tokenizer=WORDPIECE), "different start or end tokens"),
        (lambda: built("roberta", validation=0, tokenizer=WORDPIECE), "holds out for validation"),
        (lambda: built("ernie-dialogue"), "cannot carry the turns"),
        (lambda: built("elmo"), "cannot carry the words"),
    ],
)
def test_folders_that_would_give_wrong_data_are_refused(tmp_path, other, why):
    with pytest.raises(CorpusforgeError, match=why):
        export_in_order([built("bert"), other()], tmp_path / "out", "olmo")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("recipe", "format"), [("gpt2", "nanogpt"), ("bert", "megatron")])
def test_removed_documents_stay_out_and_given_validation_stays_apart(tmp_path, recipe, format):
    texts, held_out = made_up_texts(6), made_up_texts(6, seed=1)
    given = write_jsonl(tmp_path / "held-out.jsonl", held_out)
    options = {"dedup": "exact", "validation_input": given, "validation": None, "max_length": 32}
    folder = build(tmp_path / "in", [*texts, texts[0], held_out[0]], recipe, **options)
    export_in_order(folder, tmp_path / "out", format)
    for name, own in ("train.bin", texts), ("val*.bin", held_out):
        expected = packed(ids + [END] * (recipe == "gpt2") for ids in ids_in(folder, own))
        assert next((tmp_path / "out").glob(name)).read_bytes() == expected


@pytest.mark.parametrize("format", ["nanogpt", "megatron"])
def test_infilled_texts_are_exported_as_they_are_in_the_rows(tmp_path, format):
    folder = built("fim", **CHAT_START)
    export_in_order(folder, tmp_path, format)
    texts = [
        [token for token in text.tolist() if token not in (1, 0)]
        for row in shard_rows(folder)
        for text in np.split(np.array(row["input_ids"]), np.cumsum(row["segment_lengths"])[:-1])
    ]
    assert 0.3 < np.mean([text[0] == 49152 for text in texts]) < 0.7
    assert (tmp_path / "train.bin").read_bytes() == packed([1, *text, 0] for text in texts)


def test_infilled_and_plain_text_share_the_tokenizer_that_has_the_markers(tmp_path):
    folders = [built(recipe, **CHAT_START) for recipe in ("llama", "fim")]
    export_in_order(folders, tmp_path, "datatrove")
    assert Tokenizer.from_file(str(tmp_path / "tokenizer.json")).token_to_id("<fim_prefix>")
    assert (tmp_path / "train/00000.ds.metadata").read_text().startswith(f"{tmp_path}|2\n")


def test_olmo_s_ids_take_one_byte_where_that_is_enough(tmp_path):
    tokenizer = Tokenizer(models.BPE({"</s>": 0, "a": 1, "b": 2}, []))
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.save(str(tmp_path / "letters.json"))
    folder = build(tmp_path / "in", ["abb", "ba"], tokenizer=str(tmp_path / "letters.json"))
    export_in_order(folder, tmp_path / "out", "olmo")
    assert (tmp_path / "out/train/part-00000.npy").read_bytes() == bytes([1, 2, 2, 0, 2, 1, 0])
    index = gzip.decompress((tmp_path / "out/train/part-00000.csv.gz").read_bytes())
    assert index == b"0,4,0,-,0\n4,7,1,-,1\n"


@needs_readers
def test_datatrove_and_olmo_read_their_files(tmp_path, small_files):
    cases = [(built("gpt2"), "train", END, 100), (built("gpt2"), "validation", END, 100)]
    cases.append((large(), "train", 2, 20))
    requests = []
    for number, (folder, split, end, _) in enumerate(cases):
        size = corpusforge.load(folder).manifest.vocabulary_size
        for format in "datatrove", "olmo":
            export_in_order(folder, tmp_path / f"{format}{number}", format)
            requests.append([format, tmp_path / f"{format}{number}" / split, size, end])
    answers = read(*requests)
    for (folder, split, end, count), trove, olmo in zip(
        cases, answers[::2], answers[1::2], strict=True
    ):
        expected = documents(folder, split, after=[end], count=count)
        assert [text for file in olmo["documents"] for text in file] == expected
        streams = [np.concatenate(file).tolist() for file in olmo["documents"]]
        windows = [ids[n : n + 64] for ids in streams for n in range(0, len(ids) - 63, 64)]
        assert trove["windows"] == olmo["windows"] == windows
        for window, positions in zip(windows, trove["positions"], strict=True):
            assert [position == 0 for position in positions[1:]] == [i == end for i in window[:-1]]
        assert trove["metadata"] == trove["own_metadata"]
    assert len(answers[1]["documents"]) > 2
    assert answers[0]["metadata"][0].startswith("openai-community/gpt2|2\n")


def test_two_exports_can_name_one_tokenizer_for_nanotron_to_blend_them(tmp_path):
    plain, infilled = (built(recipe, **CHAT_START) for recipe in ("llama", "fim"))
    name = str(tmp_path / "fim")
    assert f"--tokenizer-name {name} " in " ".join(export_in_order(infilled, name, "datatrove")[1])
    export_in_order(plain, tmp_path / "plain", "datatrove", tokenizer_name=name)
    export_in_order(plain, tmp_path / "far", "datatrove", tokenizer_name="/on/the/cluster")

    for folder, own in ("fim", name), ("plain", name), ("far", "/on/the/cluster"):
        assert (tmp_path / folder / "train/00000.ds.metadata").read_text().startswith(f"{own}|2\n")
    for wrong, why in (
        (tmp_path / "plain", "it lacks '<fim_"),
        (WORDPIECE, "id 0 is"),
        ("a|b", "read"),
    ):
        with pytest.raises(CorpusforgeError, match=why):
            export_in_order(infilled, tmp_path / "out", "datatrove", tokenizer_name=str(wrong))
