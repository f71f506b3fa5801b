"""Rows, exports, the collator, `inspect` and the saved model agree on what a document is."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
import tokenizers

import corpusforge
from corpusforge.export.export import export
from corpusforge.store.manifest import read_manifest
from corpusforge.text.tokenizer import Tokenizer
from tests.building import ROOT, ROW_RECIPES, built, shard_rows, write_jsonl
from tests.seams.families import TEXTS, TRAINED, byte_level, folder_of, library_of, save, templated

transformers = pytest.importorskip("transformers")

from tests.trainers.support import design_for  # noqa: E402

DECODERS = {
    "encoder": "text [SEP]",
    "decoder": "<s> text </s>",
    "instruct": "text <|endoftext|>",
    "glm": "[gMASK] <sop> text <|endoftext|>",
    "gpt-1": "text",
    "trained bpe": "text <|endoftext|>",
}
BERTS = dict.fromkeys(("encoder", "trained bpe"), "[CLS] text [SEP]")
FRAMES = {
    **dict.fromkeys(("gpt2", "llama", "fim", "mntp"), DECODERS),
    "t5": {family: frame for family, frame in DECODERS.items() if family != "gpt-1"},
    "diffusion": {family: DECODERS[family] for family in ("decoder", "glm")} | BERTS,
    **dict.fromkeys(("roberta", "modernbert"), BERTS | {"decoder": "<s> text </s>"}),
}
SEAMS = [(recipe, *entry) for recipe, frames in FRAMES.items() for entry in frames.items()]
LENGTH = 256  # which every document fits


def build(recipe, texts, out, **options):
    source = write_jsonl(out.with_suffix(".jsonl"), texts)
    corpusforge.build(recipe, source, out, **{"max_length": LENGTH, "validation": 0, **options})
    return out


def segments_of(folder):
    """Each document's tokens in the rows, with any targets written back."""
    for row in shard_rows(folder):
        ids = np.array(row.get("original_ids", row["input_ids"]))
        ids[row.get("target_positions", [])] = row.get("target_ids", [])
        yield from (own.tolist() for own in np.split(ids, np.cumsum(row["segment_lengths"])[:-1]))


def exported(folder, out):
    export(folder, out, "datatrove")
    ids, ends = (
        np.fromfile(out / "train/00000.ds", "<u2"),
        np.fromfile(out / "train/00000.ds.index", "<u8"),
    )
    return [ids[start:stop].tolist() for start, stop in pairwise([0, *ends.tolist()])]


def saved_run(folder, run):
    design = design_for(folder)
    run.mkdir()
    design.save(design.build(), run)
    return run


def stop_ids(run):
    ids = transformers.GenerationConfig.from_pretrained(run).eos_token_id
    return [] if ids is None else [ids] if isinstance(ids, int) else ids


@pytest.mark.parametrize(("recipe", "family", "frame"), SEAMS)
def test_every_part_agrees_on_the_frame(recipe, family, frame, tmp_path):
    library = library_of(family)
    opening, closing = (
        [*map(library.token_to_id, side.split())] for side in re.split(r"\btext\b", frame)
    )
    texts = [library.encode(text, add_special_tokens=False).ids for text in TEXTS]
    documents = [[*opening, *ids, *closing] for ids in texts]
    settings = {"rows.fim_rate": 0} if recipe == "fim" else {}
    folder = build(recipe, TEXTS, tmp_path / "data", tokenizer=folder_of(family), settings=settings)

    rows = list(segments_of(folder))
    if recipe in ("llama", "fim", "mntp", "diffusion"):
        assert sorted(rows) == sorted(documents)
    elif recipe in ("gpt2", "t5"):
        assert Counter(np.concatenate(rows)) == Counter(np.concatenate(documents))
    else:  # RoBERTa's rows have one opening for all their documents
        assert all(row["input_ids"][:1] == opening for row in shard_rows(folder))
        assert all(segment[-1:] == closing for segment in rows)

    assert sorted(exported(folder, tmp_path / "flat")) == sorted(documents)
    is_causal = recipe in ("gpt2", "llama", "fim", "mntp")
    if is_causal:
        export(folder, tmp_path / "megatron", "megatron")
        flat = np.fromfile(tmp_path / "megatron/train.bin", "<u2")
        assert Counter(flat) == Counter(np.concatenate(documents))

    run = saved_run(folder, tmp_path / "run")
    for place in run, tmp_path / "flat":
        tokenizer = transformers.AutoTokenizer.from_pretrained(place)
        assert tokenizer(TEXTS[0]).input_ids == [
            *opening,
            *texts[0],
            *([] if is_causal else closing),
        ]
        assert [tokenizer.eos_token_id] == (closing or [None])
        odd = "In 1999\n\n1. the_tide"
        assert tokenizer.tokenize(odd) == library.encode(odd, add_special_tokens=False).tokens
        roles = ({"mask": "_"} if recipe == "mntp" else {}) | ({} if closing else {"end": None})
        again = Tokenizer.load(str(place), roles)
        assert read_manifest(folder).recipe.frame(again) == read_manifest(folder).frame
    if is_causal or recipe == "t5":
        assert stop_ids(run) == closing

    if recipe != "fim":
        collate = corpusforge.Collator(folder / "tokenizer.json", recipe, return_tensors="np")
        labels = collate([{"input_ids": ids} for ids in documents])["labels"]
        if recipe in ("gpt2", "llama"):
            assert [
                row[row != -100].tolist()[-len(d) + 1 :]
                for row, d in zip(labels, documents, strict=True)
            ] == [d[1:] for d in documents]
        elif recipe == "t5":
            assert all(row[row != -100][-1:].tolist() == closing for row in labels)
        else:
            assert (labels != -100).any() and not np.isin(labels, opening + closing).any()

    [section] = corpusforge.inspect(folder).as_json()["sections"]
    [finding] = [own for own in section["findings"] if own["name"] == "frame"]
    assert finding["verdict"] in ("ok", "info") and frame in str(finding)


@pytest.mark.parametrize("family", TRAINED)
def test_a_tokenizer_trained_here_serves_every_recipe(family):
    for recipe in ROW_RECIPES:
        folder = built(recipe, documents=20, tokenizer=folder_of(family), validation=0)
        assert read_manifest(folder).counts["train"], recipe


def test_a_folder_stored_with_an_encoders_frame_trains_a_model_that_stops_there(tmp_path):
    folder = ROOT / "tests/stored/version-2/llama"
    library = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    rows, run = list(segments_of(folder)), saved_run(folder, tmp_path / "run")

    assert {library.id_to_token(row[-1]) for row in rows} == {"[SEP]"}
    assert stop_ids(run) == rows[0][-1:]
    text = library.decode(rows[0])
    assert transformers.AutoTokenizer.from_pretrained(run)(text).input_ids == rows[0][:-1]
    assert sorted(exported(folder, tmp_path / "flat")) == sorted(rows)
    findings = corpusforge.inspect(folder).as_json()["sections"][0]["findings"]
    assert [own["verdict"] for own in findings if own["name"] == "frame"] == ["look"]

    corpusforge.build("llama", folder, tmp_path / "again", max_length=LENGTH)
    end = library.token_to_id("<|endoftext|>")
    assert sorted(segments_of(tmp_path / "again")) == sorted([*row[1:-1], end] for row in rows)
    with pytest.raises(corpusforge.CorpusforgeError, match=r"\(text <.*; \[CLS\] text \[SEP\]\)"):
        export([folder, tmp_path / "again"], tmp_path / "both", "olmo")


@pytest.mark.parametrize("recipe", ["llama", "gpt2", "diffusion"])
@pytest.mark.parametrize(("role", "left"), [("start", ["</s>"]), ("end", ["<s>"])])
def test_either_end_of_the_frame_can_be_left_out(recipe, role, left, tmp_path):
    library, settings = library_of("decoder"), {f"text.special_tokens.{role}": None}
    folder = build(
        recipe, TEXTS[:1], tmp_path / "a", tokenizer=folder_of("decoder"), settings=settings
    )

    [row] = segments_of(folder)
    assert [library.id_to_token(index) for index in row if index < 3] == left


SPELT = {
    "<s>Tide rose.</s>": "Tide rose.",
    "<s> the tide rose </s>\n": "the tide rose",
    "<s><s>Tide rose.": "Tide rose.",
    "<s>    indented</s></s>": "   indented",
    "<|startoftext|>Tide rose.<|endoftext|>": "Tide rose.",
    "<s></s>": "",
    "the tide rose </s>": "the tide rose",
    " <s>The tide.</s>\r\n\r\n": "The tide.",
    "<s>Hi</s><s>Bye</s>": "Hi</s><s>Bye",
}
SPOKEN_OF = ["It ends with `</s>`", "<s>Old</s> price", "Now <s>old.</s>", "<s>$2</s> or <s>$3</s>"]


def test_a_record_that_spells_its_frame_does_not_get_it_twice(tmp_path):
    texts = [*SPELT, *SPOKEN_OF]
    folder = build("llama", texts, tmp_path / "a", tokenizer=folder_of("decoder"))

    library = library_of("decoder")
    found = [library.decode(row, skip_special_tokens=False) for row in segments_of(folder)]
    assert sorted(found) == sorted(f"<s>{t}</s>" for t in [*SPELT.values(), *SPOKEN_OF] if t)
    assert any("edges" in what for what in read_manifest(folder).corpus.tallies)


@pytest.mark.parametrize(
    ("family", "text"),
    [
        ("glm", "[gMASK]<sop>The tide rose.<|endoftext|>"),
        ("instruct", "<|endoftext|>The tide rose.<|endoftext|>"),
        ("encoder", "[CLS] the tide rose. [SEP]"),
    ],
)
def test_any_familys_frame_is_known_at_the_edges(family, text, tmp_path):
    texts = [text, "The tide rose."]
    one, other = segments_of(build("llama", texts, tmp_path / "a", tokenizer=folder_of(family)))
    assert one == other


@pytest.mark.parametrize(
    "markers",
    [
        ["<fim-prefix>", "<fim-suffix>", "<fim-middle>"],
        ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"],
        ["<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"],
        ["[PREFIX]", "[SUFFIX]", "[MIDDLE]"],
        ["▁<PRE>", "▁<SUF>", "▁<MID>", "▁<EOT>"],
    ],
)
def test_fim_uses_a_models_own_markers(markers, tmp_path):
    library = templated(byte_level("<s>", "</s>", *markers), "<s> $A")
    options = {"tokenizer": save(tmp_path / "own", library), "settings": {"rows.fim_rate": 1}}
    folder = build("fim", TEXTS, tmp_path / "data", **options)

    wanted = list(map(library.token_to_id, ["<s>", *markers, "</s>"]))
    assert all([n for n in row if n in wanted] == wanted for row in segments_of(folder))
    assert read_manifest(folder).vocabulary_size == library.get_vocab_size()
    assert not corpusforge.inspect(folder).failures
    assert set(stop_ids(saved_run(folder, tmp_path / "run"))) == set(wanted[4:])


def test_fim_cuts_between_tokens_where_the_ids_do_not_give_the_text_back(tmp_path):
    options = {
        "tokenizer": folder_of("encoder"),
        "settings": {"rows.fim_rate": 1, "rows.spm_rate": 0},
    }
    folder, library = build("fim", TEXTS, tmp_path / "data", **options), library_of("encoder")

    found, size = [], library.get_vocab_size()
    for row in map(np.array, segments_of(folder)):
        _, prefix, suffix, middle = np.split(row[:-1], np.flatnonzero(row >= size))
        found.append([*prefix[1:], *middle[1:], *suffix[1:]])
    assert sorted(found) == sorted(library.encode(text).ids[1:-1] for text in TEXTS)
    assert "3 new tokens" in " ".join(read_manifest(folder).notes)


def test_t5_takes_mt5s_sentinels_before_any_that_were_added(tmp_path):
    pieces = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), ("▁", -3.0)]
    pieces += [(letter, -5.0) for letter in sorted(set("".join(TEXTS)) - {" "})]
    pieces += [(f"▁<extra_id_{number}>", 0.0) for number in reversed(range(100))]
    library = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, 2))
    library.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    library.add_special_tokens(["<pad>", "</s>", "<unk>", *map("<extra_id_{}>".format, range(100))])

    folder = build("t5", TEXTS, tmp_path / "data", tokenizer=save(tmp_path / "mt5", library))

    assert {row["decoder_ids"][0] for row in shard_rows(folder)} == {len(pieces) - 1}


def test_a_saved_tokenizer_frames_a_pair_as_the_rows_do(tmp_path):
    library = byte_level("<s>", "<pad>", "</s>", "<mask>")
    library.post_processor = tokenizers.processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    folder = build("bert", TEXTS, tmp_path / "data", tokenizer=save(tmp_path / "own", library))

    saved = transformers.AutoTokenizer.from_pretrained(saved_run(folder, tmp_path / "run"))

    pair = saved(*TEXTS[:2])
    assert pair.input_ids == library.encode(*TEXTS[:2]).ids and not any(pair.token_type_ids)
    assert [n for n in shard_rows(folder)[0]["input_ids"] if n < 3] == [0, 2, 2, 2]


def test_released_gpt_1_reads_its_rows_as_it_was_trained_to():
    import torch

    name = "openai-community/openai-gpt"
    folder = built("gpt", "en-books", documents=10_000, model=name, max_length=512, validation=0)
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()

    [batch] = corpusforge.Loader(folder, 8, steps=1, model=model)

    with torch.no_grad():
        assert model(**batch).loss.item() == pytest.approx(3.9, abs=0.3)
