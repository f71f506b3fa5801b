"""What holds for all recipes, with a tokenizer of each kind."""

from itertools import pairwise

import pytest
from tokenizers import Tokenizer

import corpusforge
from corpusforge.store.manifest import Counts, read_manifest
from tests.building import BPE, ROW_RECIPES, UNIGRAM, WORDPIECE, built, shard_rows
from tests.objectives.reading import (
    all_rows,
    framing_ids,
    places,
    segments,
    token_balance,
    true_ids,
)

OF_TOKENS = [name for name in ROW_RECIPES if name not in ("elmo", "fim")]  # the corpus's own
DENOISED = ["t5", "ul2"]


def real(recipe, **options):
    if recipe == "bert-wwm-zh":
        return built(recipe, "zh", 200, **options)
    return built(recipe, "en-wiki", 200 if recipe == "ernie-dialogue" else 40, **options)


def check_rows(folder, longest):
    manifest = read_manifest(folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    specials = {i for i, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    for row in all_rows(folder):
        assert sum(row["segment_lengths"]) == len(true_ids(row)) == len(row["marks"])
        assert len(row["input_ids"]) <= longest
        for document, tokens in segments(folder, row):
            assert not tokens or places(folder, document, tokens), "not the document's own text"
        if "decoder_ids" in row:
            continue
        if list(manifest.recipe.all_tasks.values())[row.get("task", 0)].masked:
            positions = row["target_positions"]
            assert positions or "noise_rate" in row
            assert all(a < b for a, b in pairwise(positions))
            assert specials.isdisjoint(row["target_ids"])
            shown = {row["input_ids"][position] for position in positions}
            assert shown & specials <= {manifest.special_ids["mask"]}


@pytest.mark.parametrize("recipe", OF_TOKENS)
def test_rows_of_real_text_restore_to_their_documents(recipe):
    check_rows(real(recipe), 128)


@pytest.mark.parametrize("tokenizer", [WORDPIECE, BPE, UNIGRAM])
@pytest.mark.parametrize(
    "recipe", [r for r in OF_TOKENS if r not in ("gpt2", "gpt3", "mntp", *DENOISED)]
)
def test_any_kind_of_tokenizer_will_do(recipe, tokenizer):
    check_rows(built(recipe, documents=30, tokenizer=tokenizer, max_length=41, validation=0), 41)


@pytest.mark.parametrize("recipe", [r for r in OF_TOKENS if r != "xlnet"])
def test_every_token_is_in_a_row_or_counted(recipe):
    folder = real(recipe)
    manifest = read_manifest(folder)
    for index, task in enumerate(manifest.recipe.all_tasks):
        counts = sum((tasks.get(task, Counts()) for tasks in manifest.counts.values()), Counts())
        if counts.rows:
            rows = [row for row in all_rows(folder) if row.get("task", 0) == index]
            missing, extra = token_balance(folder, rows)
            left_out = sum(counts.left_out_tokens.values())
            assert (len(rows), missing - extra) == (counts.rows, left_out - counts.repeated_tokens)
            assert missing <= left_out


@pytest.mark.parametrize(
    "recipe", ["roberta", "spanbert", "electra", "modernbert", "gpt", "llama", "t5"]
)
def test_packing_uses_every_token_exactly_once(recipe):
    assert token_balance(real(recipe), all_rows(real(recipe))) == (0, 0)


@pytest.mark.parametrize(
    "recipe", [r for r in OF_TOKENS if r not in ("modernbert", "diffusion", "bart", *DENOISED)]
)
def test_shards_take_at_most_five_bytes_a_token(recipe):
    shards = [s for s in read_manifest(real(recipe)).shards if s.split == "train"]
    assert sum(shard.size for shard in shards) <= 5 * sum(shard.tokens for shard in shards)


def test_validation_holds_whole_documents():
    folder = real("bert")
    train, validation = (
        {document for row in shard_rows(folder, split) for document in row["segment_documents"]}
        for split in ("train", "validation")
    )
    assert validation
    assert train.isdisjoint(validation)


def test_each_copy_has_new_pairs_and_masks():
    once, thrice = built("bert"), built("bert", settings={"copies": 3})
    rows = shard_rows(thrice)
    assert len(rows) == pytest.approx(3 * len(shard_rows(once)), rel=0.05)
    assert len({str(segments(thrice, row)) for row in rows}) > 0.8 * len(rows)
    assert len({tuple(row["input_ids"]) for row in rows}) == len(rows)
    assert shard_rows(thrice, "validation") == shard_rows(once, "validation")


def test_special_tokens_in_the_text_are_text(tmp_path):
    (tmp_path / "a.txt").write_text("Write [SEP] or </s> or [MASK] here.")
    corpusforge.build("spanbert", tmp_path / "a.txt", tmp_path / "out")
    [row] = all_rows(tmp_path / "out")
    assert sum(token in framing_ids(tmp_path / "out") for token in row["input_ids"]) == 2
