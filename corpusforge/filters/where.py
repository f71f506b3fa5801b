"""The conditions of --where. Python's parser reads them, and nothing in them is ever run.

As in SQL, a comparison with a missing value is neither true nor false, and so keeps no document.
"""

import ast
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from corpusforge.errors import CorpusforgeError
from corpusforge.filters.columns import flags_of, is_true, list_items, scalar, text_column
from corpusforge.kernels.arrays import Bools
from corpusforge.sources.records.schema import STRING

Value = str | int | float | bool | None
_COMPARISONS = {
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Is: "equal",
    ast.IsNot: "not_equal",
    ast.In: "in",
    ast.NotIn: "not in",
}
_WORDS: dict[str, Value] = {"true": True, "false": False, "null": None}
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_WHOLE = r"^-?\d{1,38}$"
_EXAMPLE = "score >= 3 and lang in ['en', 'de']"


class Name(NamedTuple):
    """A name in a condition. Inside field("..."), it always means a field of the record."""

    text: str
    is_quoted: bool = False


Operand = Name | Value | list[Value]


class Comparison(NamedTuple):
    """Two operands, of which at least one is a name, and the Arrow function that compares them."""

    function: str
    left: Operand
    right: Operand


class Combination(NamedTuple):
    """Conditions under `and`, `or` or `not`, as the Arrow function of that meaning."""

    function: str
    parts: list["Comparison | Combination"]


@dataclass(frozen=True)
class Condition:
    """One --where, parsed."""

    text: str
    root: Comparison | Combination

    @property
    def comparisons(self) -> list[Comparison]:
        return list(_leaves(self.root))

    @property
    def names(self) -> list[Name]:
        operands = (operand for own in self.comparisons for operand in own[1:])
        return list(dict.fromkeys(own for own in operands if isinstance(own, Name)))

    def holds(self, columns: Mapping[Name, pa.Array]) -> tuple[Bools, Bools]:
        """Return the documents for which it is true, and those for which a value is missing."""
        result = _evaluate(self.root, columns)
        return is_true(result), is_true(result.is_null())


def parse_condition(text: str) -> Condition:
    """Return the condition, or refuse all that is not a comparison of fields and plain values."""
    try:
        return Condition(text, _parse(ast.parse(text.strip(), mode="eval").body))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        why = error.msg if isinstance(error, SyntaxError) else str(error) or "it is too deep"
        raise CorpusforgeError(
            f'cannot read --where {text!r}: {why}. Write it as in "{_EXAMPLE}", with '
            "field('a-b') for a name that is not one word"
        ) from None


def _parse(node: ast.expr) -> Comparison | Combination:
    match node:
        case ast.BoolOp(op, values):
            function = "and_kleene" if isinstance(op, ast.And) else "or_kleene"
            return Combination(function, list(map(_parse, values)))
        case ast.UnaryOp(ast.Not(), operand):
            return Combination("invert", [_parse(operand)])
        case ast.Compare(left, ops, others):
            pairs = zip(ops, pairwise(map(_operand, [left, *others])), strict=True)
            steps = [_comparison(_COMPARISONS[type(op)], *pair) for op, pair in pairs]
            return Combination("and_kleene", steps)
    return _comparison("equal", _operand(node), True)


def _comparison(function: str, left: Operand, right: Operand) -> Comparison | Combination:
    if function == "not in":
        return Combination("invert", [_comparison("in", left, right)])
    if not (isinstance(left, Name) or isinstance(right, Name)):
        raise ValueError("a comparison names no field")
    if function == "in":
        is_sound = isinstance(right, list) or (
            isinstance(left, str | int | float) and isinstance(right, Name)
        )
    else:
        has_order = not any(own is None or isinstance(own, bool) for own in (left, right))
        is_equality = function in ("equal", "not_equal")
        is_sound = list not in (type(left), type(right)) and (has_order or is_equality)
    if not is_sound or right == []:
        raise ValueError("these values cannot be compared in that way")
    return Comparison(function, left, right)


def _operand(node: ast.expr) -> Operand:
    match node:
        case ast.Name(word) if word in _WORDS:
            return _WORDS[word]
        case ast.Name(word):
            return Name(word)
        case ast.Attribute(outer, word) if isinstance(name := _operand(outer), Name):
            return Name(f"{name.text}.{word}", True)
        case ast.Call(ast.Name("field"), [ast.Constant(str(word))], []):
            return Name(word, True)
        case ast.Constant(str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -number
        case ast.List(items) | ast.Tuple(items) | ast.Set(items):
            values = list(map(_operand, items))
            if not any(isinstance(value, Name | list) for value in values):
                return values  # type: ignore[return-value]
    raise ValueError(
        f"{ast.unparse(node)} is not a field, a number, quoted text or a list of those"
    )


def _leaves(node: Comparison | Combination) -> Iterator[Comparison]:
    if isinstance(node, Comparison):
        yield node
    else:
        for part in node.parts:
            yield from _leaves(part)


def _evaluate(node: Comparison | Combination, columns: Mapping[Name, pa.Array]) -> pa.Array:
    if isinstance(node, Comparison):
        return _compare(*node, columns)
    parts = [_evaluate(part, columns) for part in node.parts]
    function: Callable[..., pa.Array] = getattr(pc, node.function)
    return function(*parts) if node.function == "invert" else reduce(function, parts)


def _compare(
    function: str, left: Operand, right: Operand, columns: Mapping[Name, pa.Array]
) -> pa.Array:
    """Compare as the plain value asks: as numbers, as text, or as true and false."""
    if isinstance(right, list):
        texts = [value for value in right if isinstance(value, str)]
        found = [_compare("equal", left, v, columns) for v in right if not isinstance(v, str)]
        if texts and isinstance(left, Name):
            column = columns[left].cast(STRING)
            found.append(_where(column.is_valid(), pc.is_in(column, text_column(texts))))
        return reduce(pc.or_kleene, found)
    if isinstance(left, Name) and isinstance(right, Name):
        both = [columns[left], columns[right]]
        as_text = pc.call_function(function, [column.cast(STRING) for column in both])
        return pc.coalesce(pc.call_function(function, list(map(_numbers, both))), as_text)
    name, value = (left, right) if isinstance(left, Name) else (right, left)
    assert isinstance(name, Name)
    column = columns[name]
    if function == "in":
        return _contains(column.cast(STRING), value)
    if value is None:
        is_missing = pc.or_kleene(column.is_null(), pc.equal(column.cast(STRING), scalar("nan")))
        return is_missing if function == "equal" else pc.invert(is_missing)
    if isinstance(value, bool):
        words = text_column(["false", "true", "0", "1", "0.0", "1.0"])
        place = pc.index_in(pc.utf8_lower(column.cast(STRING)), words)
        column, plain = pc.bit_wise_and(place, scalar(1)), scalar(int(value))
    elif isinstance(value, str):
        column, plain = column.cast(STRING), scalar(value)
    elif isinstance(value, int) and 2**53 <= abs(value) < 10**38:  # an id, which floats round
        column = _matching(column.cast(STRING), _WHOLE).cast(pa.decimal128(38))
        plain = scalar(str(value)).cast(column.type)
    else:
        column, plain = _numbers(column), scalar(float(str(value)))
    return pc.call_function(function, [column, plain] if name is left else [plain, column])


def _contains(column: pa.Array, value: Operand) -> pa.Array:
    """Return which values are lists with this item, or texts with this piece."""
    (owners, items, is_list), name = list_items(column), Name("item")
    found = np.zeros(len(column), np.bool_)
    if isinstance(value, str):
        found = is_true(pc.match_substring(column, value)) & ~is_list
    found[owners[is_true(_compare("equal", name, value, {name: items}))]] = True
    return _where(column.is_valid(), flags_of(found))


def _numbers(column: pa.Array) -> pa.Array:
    """Return a column as numbers. What is not one, such as "n/a" or NaN, is missing."""
    with suppress(pa.ArrowInvalid):
        numbers = column.cast(pa.float64())
        return _where(pc.invert(pc.is_nan(numbers)), numbers)
    return _matching(pc.ascii_trim_whitespace(column), _NUMBER).cast(pa.float64())


def _matching(column: pa.Array, pattern: str) -> pa.Array:
    return _where(pc.match_substring_regex(column, pattern), column)


def _where(flags: pa.Array, column: pa.Array) -> pa.Array:
    """Return the column with nulls where the flags are not true."""
    return pc.if_else(flags, column, pa.nulls(1, column.type)[0])
