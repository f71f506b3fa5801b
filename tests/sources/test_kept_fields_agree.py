"""A kept field has the same text in every format, among regular records and among odd ones."""

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusforge.sources.plan import open_sources
from corpusforge.sources.records.schema import RecordSchema
from corpusforge.sources.settings import Input
from tests.sources.helpers import write, write_records
from tests.sources.samples import arrow

META = pa.struct({"score": pa.float32(), "lang": pa.string()})
COLUMNS = {
    "score": (pa.float32(), [3.1, None, 3.0, 1e-7]),
    "exact": (pa.float64(), [0.10000000149011612, 1e22, float("nan"), -0.5]),
    "id": (pa.int64(), [2**62 + 1, -3, None, 0]),
    "clean": (pa.bool_(), [True, False, None, True]),
    "url": (pa.string(), ['a"é', None, "", "b"]),
    "scores": (pa.list_(pa.float32()), [[3.1, None], [], None, [0.2]]),
    "meta": (META, [{"score": 0.7, "lang": "en"}, None, {"score": None, "lang": "中"}, None]),
}
KEPT = {
    "score": ["3.1", "", "3.0", "1e-07"],
    "exact": ["0.10000000149011612", "1e+22", "", "-0.5"],
    "id": ["4611686018427387905", "-3", "", "0"],
    "clean": ["true", "false", "", "true"],
    "url": ['a"é', "", "", "b"],
    "scores": ["[3.1, null]", "[]", "", "[0.2]"],
    "meta": ['{"score": 0.7, "lang": "en"}', "", '{"score": null, "lang": "中"}', ""],
    "meta.score": ["0.7", "", "", ""],
    "meta.lang": ["en", "", "中", ""],
    "url.host": [""] * 4,
    "absent": [""] * 4,
}


def kept(source, names):
    [records] = [own.read() for own in open_sources([source], Input(), (), names).slices()]
    return {name: texts.strings() for name, texts in records.fields.items()}


def saved(form, texts, folder):
    columns = {"text": (pa.string(), texts), **COLUMNS}
    table = pa.table({name: pa.array(values, kind) for name, (kind, values) in columns.items()})
    if form == "parquet":
        pq.write_table(table, folder / "a.parquet", row_group_size=3)
        return folder / "a.parquet"
    if form == "arrow":
        return write(folder / "a.arrow", arrow(table, pa.ipc.new_file))
    if form == "iterable":
        return datasets.Dataset(table).to_iterable_dataset()
    rows = [{name: values[n] for name, (_, values) in columns.items()} for n in range(4)]
    sparse = [{k: v for k, v in row.items() if v is not None or k == "text"} for row in rows]
    return write_records(folder / "a.jsonl", sparse)


@pytest.mark.parametrize("form", ["jsonl", "parquet", "arrow", "iterable"])
def test_kept_fields_have_one_text(tmp_path, monkeypatch, form):
    assert kept(saved(form, [None, "b", "c", None], tmp_path), list(KEPT)) == KEPT
    if form != "arrow":  # whose last slice is an empty repair
        monkeypatch.delattr(RecordSchema, "repair")
    for names in list(KEPT), ["meta.score"]:
        found = kept(saved(form, list("abcd"), tmp_path), names)
        assert found == {name: KEPT[name] for name in names}


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_narrow_floats_in_memory_are_kept_as_they_print(dtype):
    table = pa.table({"text": ["a", "b"], "score": np.array([3.1, 0.7], dtype)})
    records = [{"text": "a", "score": dtype(3.1)}, {"text": "b", "score": dtype(0.7)}]
    mixed = table.to_pandas().assign(id=[1, "b"])
    for source in table, table.to_pandas(), mixed, records:
        assert kept(source, ["score", "id"])["score"] == ["3.1", "0.7"]


def test_a_field_with_a_dot_in_its_name_goes_before_a_nested_one(tmp_path):
    records = [{"text": "a", "a.b": 1, "a": {"b": 2}}, {"text": "b", "a": {"b": 3}}]
    records += [{"text": "c", "a": [{"b": 4}]}]
    assert kept(write_records(tmp_path / "a.jsonl", records), ["a.b"]) == {"a.b": ["1", "3", ""]}
