"""MosaicML's MDS, version 2.

A shard is its sample count, each sample's offset, its description as JSON, and the samples.
A sample is the sizes of its columns that have no fixed one, and then the columns.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from corpusforge.jit import kernel
from corpusforge.kernels.arrays import Array, Bytes, Columns, Int64s, Lists, offsets_of

# An array begins with a byte that says "one dimension, whose size is a uint32", and that size.
_ARRAY_HEAD, _ONE_DIMENSION = np.dtype([("kind", "u1"), ("size", "<u4")]), 1 << 2 | 2
_NUMBERS = {np.dtype("<i8"): "int", np.dtype("<f4"): "float32"}


def write_mds(folder: Path, chunks: Iterable[Columns]) -> int:
    """Write one shard for each chunk, and return the number of samples."""
    folder.mkdir(parents=True)
    shards: list[dict[str, Any]] = []
    for number, chunk in enumerate(chunks):
        columns = dict(sorted(chunk.items()))
        description, (data, offsets) = _describe(columns), _encode(columns)
        count, about = len(offsets) - 1, json.dumps(description, sort_keys=True).encode()
        head = np.append(count, offsets + 4 * (count + 2) + len(about)).astype("<u4")
        name, shard = f"shard.{number:05}.mds", b"".join([head.data, about, data.data])
        (folder / name).write_bytes(shard)
        hashes = {"xxh64": xxhash.xxh64_hexdigest(shard)}
        file = {"basename": name, "bytes": len(shard), "hashes": hashes}
        shards.append(description | {"samples": count, "raw_data": file, "zip_data": None})
    (folder / "index.json").write_text(json.dumps({"version": 2, "shards": shards}))
    return sum(shard["samples"] for shard in shards)


def _describe(columns: Columns) -> dict[str, Any]:
    encodings = [
        "ndarray:int32" if isinstance(column, Lists) else _NUMBERS[column.dtype]
        for column in columns.values()
    ]
    sizes = [None if isinstance(column, Lists) else column.itemsize for column in columns.values()]
    return {
        "version": 2,
        "format": "mds",
        "compression": None,
        "hashes": ["xxh64"],
        "size_limit": None,
        "column_names": list(columns),
        "column_encodings": encodings,
        "column_sizes": sizes,
    }


def _encode(columns: Columns) -> Lists:
    """Return the bytes of each sample."""
    sizes, fields = [], []
    for column in columns.values():
        if isinstance(column, Lists):
            heads = np.empty(len(column.offsets) - 1, _ARRAY_HEAD)
            heads["kind"], heads["size"] = _ONE_DIMENSION, np.diff(column.offsets)
            sizes.append(_each((heads.itemsize + 4 * heads["size"]).astype("<u4")))
            fields += [_each(heads), Lists(column.values.view(np.uint8), 4 * column.offsets)]
        else:
            fields.append(_each(column))
    offsets = offsets_of(np.sum([np.diff(field.offsets) for field in sizes + fields], axis=0))
    data, places = np.empty(offsets[-1], np.uint8), offsets[:-1].copy()
    for field in sizes + fields:
        _append(field, data, places)
    return Lists(data, offsets)


def _each(values: Array) -> Lists:
    return Lists(values.view(np.uint8), values.itemsize * np.arange(len(values) + 1))


@kernel
def _append(field: Lists, data: Bytes, places: Int64s) -> None:
    """Write each sample's field at its place, and move the place on."""
    for sample in range(len(places)):
        source = field.values[field.offsets[sample] : field.offsets[sample + 1]]
        target = data[places[sample] :]
        for index in range(len(source)):
            target[index] = source[index]
        places[sample] += len(source)
