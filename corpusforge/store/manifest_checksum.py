"""Telling whether a manifest was edited, from its fields as they are stored."""

import json
from typing import Any

import xxhash
from pydantic_core import to_json

CHECKSUM = "checksum"
_LEFT_OUT = (CHECKSUM, "shards", "side_files")  # `verify` holds these lists to the files themselves


def manifest_checksum(fields: dict[str, Any]) -> str:
    """Return the checksum of a manifest's fields, however its JSON is formatted."""
    covered = json.dumps({key: value for key, value in fields.items() if key not in _LEFT_OUT})
    # Tools that reformat JSON may write 0.0 as 0.
    return xxhash.xxh3_128_hexdigest(json.dumps(json.loads(covered, parse_int=float)).encode())


def matches_first_request(fields: dict[str, Any], tokenizer: bytes) -> bool:
    """Check a manifest of release 0.1.0, which has no checksum, against its `request` digest."""

    def fingerprint(corpus: dict[str, Any]) -> bytes:
        inputs = [_without(file, "name") for file in corpus["inputs"]]
        return to_json(_without(corpus, "skipped") | {"inputs": inputs, "parts": [], "broken": []})

    recipe = _without(fields["recipe"], "train", "tokenizer")
    head = [fields["corpusforge"].encode(), to_json(recipe), tokenizer]
    tail = [fingerprint(corpus) for corpus in fields["pair_corpora"].values()]
    as_built_folder = " ".join(part["xxh3_128"] for part in fields["corpus"]["parts"]).encode()
    return any(
        xxhash.xxh3_128_hexdigest(b"\0".join([*head, text, *tail])) == fields["request"]
        for text in (fingerprint(fields["corpus"]), as_built_folder)
    )


def _without(fields: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in keys}
