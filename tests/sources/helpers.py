import json
import pickle
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.plan import open_sources
from corpusforge.sources.settings import Input


def read_records(*inputs, length=4 << 20, span_fields=(), **options):
    sources = open_sources(inputs, Input(**options), span_fields)
    slices = [pickle.loads(pickle.dumps(own)) for own in sources.slices(length)]
    assert sum(own.size for own in slices) == sources.size
    return [own.read() for own in slices]


def read(*inputs, **options):
    return [text for run in read_records(*inputs, **options) for text in run.texts.strings()]


def read_skipping(*inputs, **options):
    """The documents, and the entries of the broken records."""
    runs = read_records(*inputs, broken_records="skip", **options)
    texts = [text for run in runs for text in run.texts.strings()]
    return texts, [entry for run in runs for entry in run.broken]


def read_turns(*inputs, **options):
    """Each document as a list of (role or grade, text)."""
    documents = []
    for run in read_records(*inputs, **options):
        assert run.turns.values.dtype == "uint8"
        turns = list(zip(run.turns.values.tolist(), run.texts.strings(), strict=True))
        documents += [turns[start:stop] for start, stop in pairwise(run.turns.offsets)]
    return documents


def refusal(*inputs, **options):
    with pytest.raises(CorpusforgeError) as caught:
        read(*inputs, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def write_records(path, records):
    if path.suffix != ".parquet":
        return write(path, json_lines(records))
    pq.write_table(pa.Table.from_struct_array(pa.array(records)), path, row_group_size=3)
    return path
