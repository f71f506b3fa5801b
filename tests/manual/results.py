"""What each guide promises, checked in the folder where it has just run."""

import json

import numpy as np
import tokenizers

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
    specials = {n for row in shard_rows(folder / "data") for n in row["input_ids"] if n < 5}
    assert specials == {stops_at} == {library.token_to_id("<|endoftext|>")}


def _entities(folder):
    assert "Lake Tarn" in (folder / "names.txt").read_text()
    _assert_masked_whole(" Lake Tarn", folder / "data")


RESULTS = {
    "docs/chinese.md": lambda folder: _assert_masked_whole("量子退火", folder / "data"),
    "docs/entities.md": _entities,
    "docs/small-llama.md": _small_llama,
    "docs/walkthrough.md": _walkthrough,
}
