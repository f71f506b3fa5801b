"""Windows lose no token, and mix the corpus."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from corpusforge.engine.rows.windows import WindowPlan
from corpusforge.engine.shards import plan_shards
from corpusforge.kernels.randomness import generator
from corpusforge.marks import SENTENCE
from corpusforge.recipes.files import load_recipe
from corpusforge.storage.location import locate
from corpusforge.store.corpus_record import Corpus, Part
from corpusforge.store.holdout import Holdout
from tests.building import made_up_texts, shard_rows, write_jsonl
from tests.engine.support import build, tiny_tokenizer


def imagined_corpus(parts, tokens):
    counts = {"documents": 1, "empty_documents": 0, "characters": 0, "lost_characters": 0}
    part = Part(path="nowhere", size=0, xxh3_128="", tokens=tokens, **counts)
    return Corpus(read_as="", inputs=[], skipped=[], analysers={}, parts=[part] * parts)


@given(st.integers(1, 400_000), st.integers(1024, 5000), st.integers(0, 9))
def test_every_block_is_dealt_to_exactly_one_window(tokens, window_tokens, seed):
    plan = WindowPlan.of(Path(), imagined_corpus(1, tokens), "train", Holdout(), window_tokens)
    hands = list(map(plan.assign(seed).blocks_of, range(plan.windows)))

    assert sorted(np.concatenate(hands)) == list(range(-(-tokens // plan.text.block)))
    assert max(map(len, hands)) - min(map(len, hands)) <= 1


@pytest.mark.parametrize(("name", "copies"), [("bert", 10), ("ernie2", 1)])
def test_a_hundred_terabytes_have_few_enough_shards_for_the_hub(name, copies):
    recipe, corpus = load_recipe(name, {"copies": copies}), imagined_corpus(1, 25 * 10**12)
    plan = WindowPlan.of(Path(), corpus, "train", Holdout(), recipe.window_tokens)
    shards = plan_shards(recipe, next(iter(recipe.all_tasks)), plan)

    assert 70_000 < len(shards) * len(recipe.all_tasks) <= 80_000
    assert sum(len(shard.windows) for shard in shards) == copies * plan.windows


def test_a_million_pieces_are_planned_without_reading_one():
    recipe = load_recipe("roberta")
    plan = WindowPlan.of(
        Path(), imagined_corpus(10**6, 10**6), "train", Holdout(), recipe.window_tokens
    )
    shards = plan_shards(recipe, "main", plan)

    assert sum(len(shard.windows) for shard in shards) == -(-(10**12) // recipe.window_tokens)


@pytest.mark.parametrize("window_tokens", [1024, 1500, 8192])
def test_long_documents_are_cut_into_passages_that_lose_no_token(tmp_path, out, window_tokens):
    texts = [text for n in (1, 400, 3, 90, 8, 20) for text in made_up_texts(3, n, seed=n)]
    texts += ["", "tide " * 3000, "x" * 99]
    source = write_jsonl(tmp_path / "in.jsonl", texts)
    settings = {"window_tokens": window_tokens, "validation": 0.3}
    manifest = build(source, out, "roberta", settings)

    passages = defaultdict(list)
    for split in "train", "validation":
        plan = WindowPlan.of(locate(out), manifest.corpus, split, manifest.holdout, window_tokens)
        for blocks in map(plan.assign(0).blocks_of, range(plan.windows)):
            window = plan.text.read(blocks, generator(0))
            bounds = pairwise(window.offsets)
            for document, (start, stop) in zip(window.documents, bounds, strict=True):
                passages[document].append(window.ids[start:stop].tolist())
                assert window.marks[start] & SENTENCE or window_tokens < 8192 or document >= 18

    library = tokenizers.Tokenizer.from_file(str(tiny_tokenizer()))
    expected = [library.encode(text).ids for text in texts]
    assert max(map(len, passages.values())) > 5
    assert all(can_join(passages[number], ids) for number, ids in enumerate(expected))
    counts = [tasks["main"] for tasks in manifest.counts.values()]
    assert sum(count.text_tokens for count in counts) == sum(map(len, expected))
    assert not any(count.left_out_tokens or count.repeated_tokens for count in counts)


def test_a_document_longer_than_a_window_has_one_start_token(tmp_path, out):
    library = tokenizers.Tokenizer.from_file(str(tiny_tokenizer()))
    library.post_processor = tokenizers.processors.TemplateProcessing(
        single="[CLS] $A", special_tokens=[("[CLS]", 2)]
    )
    library.save(str(tokenizer := tmp_path / "starting.json"))
    source = write_jsonl(tmp_path / "in.jsonl", [*made_up_texts(2, 400), *made_up_texts(5)])
    build(
        source, out, "gpt2", {"text.special_tokens.end": "[SEP]"}, tokenizer=tokenizer, validation=0
    )

    ids = [token for row in shard_rows(out) for token in row["input_ids"]]
    assert ids.count(2) == ids.count(3) == 7


def can_join(passages, ids):
    """Whether the passages make up `ids`, in some order."""
    for passage in sorted(passages, key=len, reverse=True):
        if ids[: len(passage)] == passage:
            rest = list(passages)
            rest.remove(passage)
            if can_join(rest, ids[len(passage) :]):
                return True
    return not passages and not ids


def test_every_shard_holds_two_corpora_in_about_their_shares(tmp_path, out):
    first = write_jsonl(tmp_path / "a.jsonl", made_up_texts(1200, 3))
    second = write_jsonl(tmp_path / "b.jsonl", made_up_texts(400, 3, seed=1))
    manifest = build([first, second], out, "roberta", {"window_tokens": 8192, "validation": 0})
    rows = iter(shard_rows(out, columns=["segment_documents", "segment_lengths"]))

    assert len(manifest.shards) > 5
    for shard in manifest.shards:
        own = [next(rows) for _ in range(shard.rows)]
        documents, lengths = (np.concatenate([row[key] for row in own]) for key in own[0])
        assert np.average(documents >= 1200, weights=lengths) == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("was_read", [False, True])
def test_a_part_that_is_cut_short_during_the_build_is_named(source, out, was_read):
    corpus = build(source, out).corpus
    text = WindowPlan.of(locate(out), corpus, "train", Holdout(), 1 << 20).text
    if was_read:
        text.read(np.array([0]), generator(0))
    (path := out / corpus.parts[0].path).write_bytes(path.read_bytes()[:1000])

    with pytest.raises(OSError, match=f"{path.name} was damaged"):
        text.read(np.array([0]), generator(0))
