"""The kernel reads what Python's `json` reads, or leaves the text to it."""

import json
import random

import pyarrow as pa
import pytest

from corpusforge.sources.formats.json_columns import IrregularJson, JsonColumns
from corpusforge.sources.records.documents import TextRecords
from corpusforge.sources.records.fields import WithKeptFields, as_text

SCHEMA = WithKeptFields(TextRecords("a.b", ["spans"]), ["k", "a.k"])
SCRAPS = [
    *'{}[]",:\\ \t\n\r\f\0-+.eE019u/',
    *("\\u", "\\ud83d", "\\ude42", "\\u00E9", "\\u12g4", "null", "true", "NaN", "-Infinity"),
    *('"k":', '"a":', '"\\u006b":1,', '"spans":[[1,2]],', '"a":{"b":"twice"},', "1e400", "9" * 30),
]


def some_text(rng):
    letters = rng.choice(['ab "\\/\n\t\x01\x7fé图🙂', "a" * 80 + '"\n'])
    return "".join(rng.choices(letters, k=rng.choice([0, 1, 5, 63, 64, 65, 200])))


def some_value(rng, depth=0):
    plain = [None, True, False, 0, -12, 3.0, 1e-7, -2.5e30, float("nan"), 10**25, some_text(rng)]
    inner = [some_value(rng, depth + 1) for _ in range(rng.randrange(3 - depth))]
    return rng.choice([*plain, inner, dict(zip("kb", inner, strict=False))])


def some_json(rng):
    fields = {
        "a": {"k": some_value(rng), "b": some_text(rng)},
        "k": some_value(rng),
        "spans": [[rng.randrange(9), 9] for _ in range(rng.randrange(3))],
        "other": some_value(rng),
    }
    record = dict(rng.sample(list(fields.items()), rng.randrange(5)))
    layout = rng.choice([{}, {"indent": 1}, {"separators": ",:"}])
    return json.dumps(record, ensure_ascii=rng.random() < 0.5, **layout)


def by_python(text):
    rows, decoder = [], json.JSONDecoder()
    while text := text.lstrip(" \t\r\n"):
        record, end = decoder.raw_decode(text)
        text, inner = text[end:], record.get("a")
        rows.append(
            {
                "k": as_text(record.get("k")),
                "a.k": as_text(record.get("a.k", (inner or {}).get("k"))),
                "spans": record.get("spans"),
                "a": None if inner is None else {"b": inner.get("b")},
                "a.b": record.get("a.b"),
            }
        )
    return rows


def by_kernel(text):
    table = pa.table(JsonColumns(text.encode(), SCHEMA).columns())
    table.validate(full=True)
    return [row | {name: row[name] or "" for name in SCHEMA.kept} for row in table.to_pylist()]


def test_sound_records_are_read_alike():
    rng = random.Random(0)
    for _ in range(300):
        text = rng.choice(["\n", "\r\n", ""]).join(some_json(rng) for _ in range(3))
        assert by_kernel(text) == by_python(text)


def test_damaged_records_are_read_alike_or_left_to_python():
    rng, accepted = random.Random(1), 0
    for _ in range(4000):
        text = some_json(rng) + "\n" + some_json(rng)
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(["", *SCRAPS]) + text[at + rng.choice([0, 0, 1, 2, 999]) :]
        try:
            rows = by_kernel(text)
        except (IrregularJson, pa.ArrowInvalid):
            continue
        assert rows == by_python(text), text
        accepted += 1
    assert 500 < accepted < 3500


def test_more_values_than_were_allowed_for_are_all_found():
    text = json.dumps({"spans": [[1, 2]] * 50}, separators=",:")
    assert by_kernel(text) == by_python(text)


@pytest.mark.parametrize(
    "value", ["01", "1.", ".5", "-", "+1", "1e", "1e+", "nul", "truee", "[1,]", "{,}", "[}", "-NaN"]
)
def test_a_misspelt_value_is_refused_even_where_it_is_not_wanted(value):
    with pytest.raises(IrregularJson):
        by_kernel(f'{{"other": {value}}}')
