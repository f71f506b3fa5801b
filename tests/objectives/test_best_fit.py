"""Best-fit packing, start tokens, long rows, and fill in the middle."""

import json
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import decoders, models, normalizers, processors, trainers

import corpusforge
from corpusforge.objectives.rows.best_fit import pack_best_fit
from corpusforge.text.tokenizer_files import tokenizer_file
from tests.building import WORDPIECE, built, made_up_texts, scratch, shard_rows, write_jsonl
from tests.inspection.damage import off

SMOL = "HuggingFaceTB/SmolLM2-135M"
CODE = [
    f"def tide_{n}(x):\n    return  x * {n}  # 潮水 🦜 café\n" * (1 + n % 3) for n in range(300)
]


def library(name):
    return tokenizers.Tokenizer.from_file(str(tokenizer_file(name)))


@cache
def like_llama_2():
    """BPE with byte fallback, a space before the text, and a template that adds <s>."""
    trained = tokenizers.Tokenizer(models.BPE())
    trained.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    trained.train_from_iterator(
        " ".join(made_up_texts(5)).split(), trainers.BpeTrainer(vocab_size=150, show_progress=False)
    )
    model = json.loads(trained.to_str())["model"]
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *model["vocab"]]
    ids = {piece: number for number, piece in enumerate(pieces)}
    trained.model = models.BPE(
        ids, list(map(tuple, model["merges"])), unk_token="<unk>", byte_fallback=True
    )
    trained.add_special_tokens(pieces[:3])
    trained.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    steps = (
        decoders.Replace("▁", " "),
        decoders.ByteFallback(),
        decoders.Fuse(),
        decoders.Strip(" ", 1),
    )
    trained.decoder = decoders.Sequence(list(steps))
    trained.save(path := str(scratch() / "like-llama-2.json"))
    return path


def build(recipe, texts, tmp_path, **options):
    source = write_jsonl(tmp_path / "in.jsonl", texts)
    corpusforge.build(recipe, source, tmp_path / "out", validation=0, workers=1, **options)
    return tmp_path / "out"


def segments_by_document(folder):
    found = defaultdict(list)
    for row in shard_rows(folder):
        ids = np.array(row["input_ids"])
        ids[row.get("target_positions", [])] = row.get("target_ids", [])
        for part, document in zip(
            np.split(ids, np.cumsum(row["segment_lengths"])), row["segment_documents"], strict=False
        ):
            found[document].append(part.tolist())
    return found


@given(st.integers(1, 70), st.data())
def test_each_item_goes_to_the_fullest_row_that_takes_it(room, data):
    sizes = data.draw(st.lists(st.integers(1, room), min_size=1, max_size=60))
    filled = []
    for size in sorted(sizes, reverse=True):
        fullest = max((used for used in filled if used + size <= room), default=None)
        if fullest is not None:
            filled.remove(fullest)
        filled.append((fullest or 0) + size)

    order, offsets = pack_best_fit(np.array(sizes), room)

    assert sorted(order) == list(range(len(sizes)))
    assert sorted(np.add.reduceat(np.array(sizes)[order], offsets[:-1])) == sorted(filled)


@pytest.mark.parametrize("name", [SMOL, "like Llama 2"])
def test_no_document_that_fits_is_cut_and_no_token_is_lost(name, tmp_path):
    name = SMOL if name == SMOL else like_llama_2()
    texts = [text for count in range(1, 25) for text in made_up_texts(3, count, count)]
    folder = build("llama", texts, tmp_path, tokenizer=name, max_length=128)
    found, end = segments_by_document(folder), 0 if name == SMOL else 2
    for document, encoding in enumerate(library(name).encode_batch(texts)):
        wanted = [*encoding.ids, end]  # with whatever its template adds
        assert len(found[document]) == -(-len(wanted) // 128)
        assert Counter(token for part in found[document] for token in part) == Counter(wanted)
        assert len(wanted) > 128 or found[document] == [wanted]
    assert not off(folder)


def test_an_encoder_gets_its_own_frame_around_each_document(tmp_path):
    texts = [text for count in range(1, 12) for text in made_up_texts(3, count, count)]
    settings = {"rows.kind": "best_fit"}
    folder = build(
        "modernbert", texts, tmp_path, tokenizer=WORDPIECE, max_length=64, settings=settings
    )
    found = segments_by_document(folder)
    for document, encoding in enumerate(library(WORDPIECE).encode_batch(texts)):
        assert {(part[0], part[-1]) for part in found[document]} == {(101, 102)}
        assert len(encoding.ids) > 64 or found[document] == [encoding.ids]
    assert not off(folder)


def test_a_stream_starts_each_document_as_its_template_does(tmp_path):
    texts = made_up_texts(20, 1)
    folder = build("gpt2", texts, tmp_path, tokenizer=like_llama_2(), max_length=4096)
    wanted = [[[*encoding.ids, 2]] for encoding in library(like_llama_2()).encode_batch(texts)]
    assert wanted[0][0][0] == 1
    assert segments_by_document(folder) == dict(enumerate(wanted))


def test_wikipedia_takes_as_many_rows_as_with_olmos_packer():
    folder = built("llama", "en-wiki", 10**6, max_length=2048, validation=0)
    assert len(corpusforge.load(folder)) == pytest.approx(2801, rel=0.005)


@pytest.mark.parametrize("recipe", ["llama", "mntp", "diffusion", "albert"])
def test_rows_of_131072_tokens(recipe, tmp_path):
    texts = [" ".join(made_up_texts(size, seed=size)) for size in (700, 600, 30, 2)]
    folder = build(recipe, texts, tmp_path, max_length=131_072)
    rows = shard_rows(folder, columns=["segment_lengths"])
    assert max(max(row["segment_lengths"]) for row in rows) > 2**16 or recipe == "albert"
    assert corpusforge.load(folder).manifest.format_version == 3
    assert not off(folder)


def in_order(ids, markers):
    """The prefix, middle and suffix; in SPM the first two are one."""
    pre, suf, mid = (ids.index(marker) for marker in markers)
    return ids[pre + 1 : suf], ids[mid + 1 : -1], ids[suf + 1 : mid]


@pytest.mark.parametrize("name", [SMOL, "like Llama 2"])
def test_the_parts_decode_to_the_document(name, tmp_path):
    name = SMOL if name == SMOL else like_llama_2()
    folder = build("fim", CODE, tmp_path, tokenizer=name, max_length=256)
    stored, shares, kinds = library(str(folder)), [], Counter()
    markers = [stored.token_to_id(f"<fim_{part}>") for part in ("prefix", "suffix", "middle")]
    assert markers[0] == library(name).get_vocab_size()
    for document, [ids] in segments_by_document(folder).items():
        text = CODE[document]
        assert ids[-1] == (0 if name == SMOL else 2) and (name == SMOL or ids[0] == 1)
        if markers[0] not in ids:
            kinds["plain"] += 1
            assert (
                ids[:-1] == library(name).encode(text).ids
                if document < 9
                else stored.decode(ids) == text
            )
            continue
        parts = in_order(ids, markers)
        assert stored.decode([token for part in parts for token in part]) == text
        kinds["PSM" if parts[0] else "SPM"] += 1
        if parts[0]:
            shares.append([len(stored.decode(part)) / len(text) for part in parts])
            assert all("\ufffd" not in stored.decode(part) for part in parts)
        if parts[0] and name == SMOL:
            assert [stored.encode(stored.decode(part)).ids for part in parts] == list(parts)
    assert 120 < kinds["plain"] < 180 and min(kinds["PSM"], kinds["SPM"]) > 50
    assert np.mean(shares, axis=0) == pytest.approx(1 / 3, abs=0.09)
    assert not off(folder)


def test_long_documents_keep_all_their_text_and_each_middle_its_context(tmp_path):
    texts = ["".join(CODE[start : start + 30]) for start in range(0, 300, 30)]
    folder = build("fim", texts, tmp_path, max_length=64, settings={"rows.fim_rate": 1})
    stored = library(str(folder))
    for document, parts in segments_by_document(folder).items():
        assert Counter("".join(stored.decode_batch(parts))) == Counter(texts[document])
        assert all(
            [token for token in ids if token >= 49152] == [49152, 49153, 49154] for ids in parts
        )
    assert not off(folder)


def test_text_with_a_byte_that_has_no_token_is_left_as_it_is(tmp_path):
    texts = [f"junk \U00040000 é {n}" for n in range(3)]  # SmolLM2 lacks the byte F1
    folder = build("fim", [*texts, *CODE[:40]], tmp_path, settings={"rows.fim_rate": 1})
    found = segments_by_document(folder)
    for document, encoding in enumerate(library(SMOL).encode_batch(texts)):
        assert found[document] == [[*encoding.ids, 0]]
    assert all(49152 in found[document][0] for document in range(3, 43))
    assert not off(folder)


@pytest.mark.parametrize("through_a_built_folder", [False, True])
def test_text_cannot_spell_a_marker_that_is_not_flagged_special(through_a_built_folder, tmp_path):
    like_qwen = library(SMOL)
    like_qwen.add_tokens([f"<|fim_{part}|>" for part in ("prefix", "middle", "suffix")])
    like_qwen.save(name := str(tmp_path / "like-qwen.json"))
    text = "x = '<|fim_middle|>' + y"
    source = write_jsonl(tmp_path / "in.jsonl", [text])
    if through_a_built_folder:
        source = build("llama", [text], tmp_path, tokenizer=name)
    corpusforge.build(
        "fim", source, tmp_path / "fim", tokenizer=name, settings={"rows.fim_rate": 0}
    )
    [row] = shard_rows(tmp_path / "fim")
    assert max(row["input_ids"]) < 49152 and like_qwen.decode(row["input_ids"]) == text
