"""What each guide promises, checked in the folder where it has just run."""

import json

import numpy as np
import tokenizers

import corpusforge
from tests.building import shard_rows


def _masks_of(term, folder):
    """For each place of the term in the rows, which of its tokens are targets."""
    library = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    wanted, found = library.encode(term, add_special_tokens=False).ids, set()
    for row in shard_rows(folder):
        ids, is_target = np.array(row["input_ids"]), np.zeros(len(row["input_ids"]), bool)
        ids[row["target_positions"]], is_target[row["target_positions"]] = row["target_ids"], True
        places = (n for n in range(len(ids)) if ids[n : n + len(wanted)].tolist() == wanted)
        found |= {tuple(is_target[n : n + len(wanted)].tolist()) for n in places}
    return found


def _assert_masked_whole(term, folder):
    assert {frozenset(mask) for mask in _masks_of(term, folder)} == {
        frozenset([True]),
        frozenset([False]),
    }


def _walkthrough(folder):
    _assert_masked_whole("old stone bridge", folder / "data")
    modules = json.loads((folder / "encoder/modules.json").read_bytes())
    assert [module["type"].rpartition(".")[2] for module in modules][1:] == ["Pooling", "Normalize"]
    pooling = json.loads((folder / "encoder/1_Pooling/config.json").read_bytes())
    assert pooling["pooling_mode_mean_tokens"]
    labels = json.loads((folder / "classifier/config.json").read_bytes())["id2label"]
    assert sorted(labels.values()) == ["harbour", "market"]


def _small_llama(folder):
    stops_at = json.loads((folder / "run/generation_config.json").read_bytes())["eos_token_id"]
    library = tokenizers.Tokenizer.from_file(str(folder / "run/tokenizer.json"))
    specials = {n for row in shard_rows(folder / "short") for n in row["input_ids"] if n < 5}
    assert specials == {stops_at} == {library.token_to_id("<|endoftext|>")}

    def records(name):
        rows = range(len(corpusforge.load(folder / name)))
        return {origin.record for row in rows for origin in corpusforge.trace(folder / name, row)}

    assert records("short") and records("long") and not records("short") & records("long")
    history = list(map(json.loads, (folder / "run/metrics.jsonl").read_text().splitlines()))
    for source in "short", "long":
        first, last = (history[n][f"{source}: next_token/bits_per_byte"] for n in (0, -1))
        assert last < 0.7 * first
    rates = [entry["learning_rate"] for entry in history if entry["split"] == "train"]
    second_stage = corpusforge.Loader(folder / "run.yaml").stages[1].steps
    assert len(rates) == second_stage.stop
    assert rates[0] == rates[second_stage.start - 1] > 2 * rates[-1]


def _entities(folder):
    assert "Lake Tarn" in (folder / "names.txt").read_text()
    _assert_masked_whole(" Lake Tarn", folder / "data")


def _comparing(folder):
    table = json.loads((folder / "table.json").read_bytes()).values()
    assert len({results["masks"] for results in table}) == 1
    names = "loss", "word_loss", "phrase_loss", "entity_loss"
    losses = np.array([[results[name] for name in names] for results in table])
    assert len(np.unique(losses, axis=0)) == 4
    assert (losses < np.log(30522)).all()  # what guessing would give
    assert (losses[:, 1] > losses[:, 0] + 0.5).all()  # whole words are harder than single tokens


RESULTS = {
    "docs/comparing.md": _comparing,
    "docs/chinese.md": lambda folder: _assert_masked_whole("量子退火", folder / "data"),
    "docs/entities.md": _entities,
    "docs/small-llama.md": _small_llama,
    "docs/walkthrough.md": _walkthrough,
}
