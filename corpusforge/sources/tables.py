"""Records that are already columns, and batches of them as portions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Array, offsets_of, view_numbers
from corpusforge.sources.faults import Faults, Place
from corpusforge.sources.locations import InputLocation
from corpusforge.sources.pieces import MAX_DOCUMENT_BYTES, Portion, join_records, too_large
from corpusforge.sources.shapes import STRING, BadRecord, Shape, columns_of
from corpusforge.text.records import Records

BATCH_ROWS = 1024  # a mean size says little about a run of long rows, so their number is limited
STRING_TYPES = (pa.string(), STRING, pa.string_view(), pa.binary(), pa.large_binary())


class Batch(NamedTuple):
    location: InputLocation
    first_row: int
    table: pa.Table


def select(shape: Shape, found: list[str], place: str) -> list[str]:
    try:
        return shape.select(found)
    except BadRecord as error:
        raise CorpusforgeError(f"{place}: {error}") from None


def convert_table(
    shape: Shape, table: pa.Table, place: Callable[[int], Place], faults: Faults
) -> Records:
    """The documents in the selected columns. `place` names a row."""
    if not (records := _convert_regular(shape, table)):
        return shape.repair(enumerate(table.to_pylist()), place, faults)
    gaps = faults.gaps(map(place, range(len(table))))
    return replace(records, broken=faults.entries(), gaps=gaps)


def _convert_regular(shape: Shape, table: pa.Table) -> Records | None:
    known = set(shape.schema.names)
    wanted = pa.schema([shape.schema.field(name) for name in table.column_names if name in known])
    if len(wanted) == table.num_columns and all(map(_same_kind, table.schema.types, wanted.types)):
        with suppress(pa.ArrowException):
            table = table.cast(wanted)
            table.validate(full=True)
            return shape.convert(columns_of(table))
    return None


def _same_kind(found: pa.DataType, wanted: pa.DataType) -> bool:
    """Whether a cast keeps the meaning. Arrow would as readily make text of numbers."""
    if pa.types.is_dictionary(found):
        return _same_kind(found.value_type, wanted)
    if pa.types.is_null(wanted):
        return bool(pa.types.is_null(found))
    if pa.types.is_list(wanted):
        is_list = isinstance(found, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
        return is_list and _same_kind(found.value_type, wanted.value_type)
    if pa.types.is_struct(wanted):
        types = {field.name: field.type for field in found} if pa.types.is_struct(found) else {}
        return all(_same_kind(types.get(field.name, pa.null()), field.type) for field in wanted)
    return found in STRING_TYPES or (wanted != STRING and pa.types.is_integer(found))


def parse_batches(shape: Shape, batches: Sequence[Batch]) -> Records:
    return join_records([_parse_batch(shape, batch) for batch in batches])


def _parse_batch(shape: Shape, batch: Batch) -> Records:
    """A repair makes Python objects of all rows, so it is given few at a time."""
    location, first_row, table = batch
    with location.reading():
        if len(table) <= BATCH_ROWS:
            place = partial(_row, location.label, first_row)
            return convert_table(shape, table, place, Faults(shape.skips))
        if records := _convert_regular(shape, table):
            return records
    runs = [
        _parse_batch(shape, Batch(location, first_row + row, copied(table.slice(row, BATCH_ROWS))))
        for row in range(0, len(table), BATCH_ROWS)
    ]
    return replace(join_records(runs), counts=())  # they are still one portion


def _row(label: str, first_row: int, row: int) -> Place:
    return Place(label, first_row + row + 1, "row")


def batch_rows(rows: int, stored_bytes: int, length: int) -> int:
    return min(max(1, rows * length // max(1, stored_bytes)), BATCH_ROWS)


def copied(table: pa.Table) -> pa.Table:
    """A pickled slice would take all of its parent along, and all of a dictionary."""
    columns = [pa.concat_arrays(column.chunks) for column in table.columns]
    plain = [c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns]
    return pa.Table.from_arrays(plain, table.column_names)


def decoded_sizes(array: pa.Array) -> Array:
    """The bytes of text in each row, however many rows share them in memory."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        sizes = np.append(decoded_sizes(array.dictionary), 0)
        return sizes.take(view_numbers(array.indices), mode="clip")  # a null has any index
    if pa.types.is_struct(kind):
        return sum(map(decoded_sizes, array.flatten()), np.zeros(len(array), np.int64))
    if isinstance(kind, pa.ListType | pa.LargeListType):
        return np.diff(offsets_of(decoded_sizes(array.values))[view_numbers(array.offsets)])
    if kind in (pa.string_view(), pa.binary_view()):  # a view starts with its length
        views = np.frombuffer(array.buffers()[1] or b"", np.int32)
        return views[4 * array.offset :: 4][: len(array)].astype(np.int64)
    if kind in STRING_TYPES:
        return view_numbers(pc.binary_length(array)).astype(np.int64)
    return np.full(len(array), array.nbytes // max(1, len(array)))


def slices(
    table: pa.Table, first: Place, length: int, longest: int
) -> Iterator[tuple[pa.Table, int]]:
    """Runs of rows with about `length` bytes once decoded, and that number for each."""
    if not len(table):
        return
    sizes = np.ones(len(table), np.int64)
    for column in table.columns:
        sizes += np.concatenate([decoded_sizes(chunk) for chunk in column.chunks if len(chunk)])
    if sizes.max() > longest:
        place = first._replace(number=first.number + int(sizes.argmax()))
        raise CorpusforgeError(f"{place}: {too_large(longest)}")
    offsets, start = offsets_of(sizes), 0
    while start < len(table):
        stop = min(int(np.searchsorted(offsets, offsets[start] + length)), len(table))
        yield copied(table.slice(start, stop - start)), int(offsets[stop] - offsets[start])
        start = stop


def table_portions(
    location: InputLocation,
    tables: Iterable[pa.Table],
    shape: Shape,
    length: int,
    longest: int = MAX_DOCUMENT_BYTES,
) -> Iterator[Portion]:
    parse = partial(parse_batches, shape)
    row, left = 0, location.size
    for whole in tables:
        for table, size in slices(whole, Place(location.label, row + 1, "row"), length, longest):
            share = min(left, size)
            yield Portion(share, size, parse, Batch(location, row, table))
            row, left = row + len(table), left - share
    yield empty_portion(shape, left)


def empty_portion(shape: Shape, size: int) -> Portion:
    return Portion(size, 0, partial(_no_records, shape), None)


def _no_records(shape: Shape, contents: Sequence[None]) -> Records:
    return shape.repair((), partial(Place, ""), Faults(skips=False))
