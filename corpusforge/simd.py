"""The processor's instructions that kernels need and numba does not offer."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

SCAN_BYTES = 64
COPY_BYTES = 16
LANES = 16


def _address(context: Any, builder: Any, kinds: Any, arguments: Any) -> Any:
    """Return the address of flat element arguments[1] of the contiguous array arguments[0]."""
    array = context.make_array(kinds[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(address, kind.as_pointer()), align=1)


def _spread(builder: Any, value: Any, kind: Any) -> Any:
    """Return a vector that has this value in every lane."""
    first = builder.insert_element(kind(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, kind.count)(None))


def _opaque(builder: Any, number: Any) -> Any:
    """Return the number through an empty instruction, which hides its origin from the optimiser.

    That would turn a bit mask back into a vector of 64 truth values, and without AVX-512 it carries
    such a vector across a branch one byte at a time.
    """
    return builder.asm(ir.FunctionType(number.type, [number.type]), "", "=r,0", [number], False)


@intrinsic  # type: ignore[untyped-decorator]
def load_unaligned(typing_context: Any, data: Any, position: Any) -> Any:
    """Return the eight bytes from data[position] on, as one number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _load(builder, _address(context, builder, signature.args, arguments), ir.IntType(64))

    return types.uint64(data, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def copy_ahead(typing_context: Any, source: Any, start: Any, target: Any, place: Any) -> Any:
    """Copy COPY_BYTES from source[start] on to target[place] on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(cgutils.int8_t, COPY_BYTES)
        copied = _load(builder, _address(context, builder, signature.args, arguments), kind)
        address = _address(context, builder, signature.args[2:], arguments[2:])
        builder.store(copied, builder.bitcast(address, kind.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(source, types.int64, target, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def copy_from(typing_context: Any, address: Any, target: Any, place: Any, count: Any) -> Any:
    """Copy `count` elements from memory at `address` to target[place] on, and no more."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        into = _address(context, builder, signature.args[1:], arguments[1:])
        source = builder.inttoptr(arguments[0], into.type)
        cgutils.raw_memcpy(builder, into, source, arguments[3], target.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.void(types.int64, target, types.int64, types.int64), generate


def _byte_test(test: Callable[..., Any]) -> Any:
    """Make a scan of 64 bytes from a test of one byte against two others.

    The scan takes (data, position, one, other), and bit i of its result tests data[position + i].
    """

    @intrinsic  # type: ignore[untyped-decorator]
    def scan(typing_context: Any, data: Any, position: Any, one: Any, other: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = ir.VectorType(cgutils.int8_t, SCAN_BYTES)
            found = _load(builder, _address(context, builder, signature.args, arguments), kind)
            passed = test(builder, found, *(_spread(builder, byte, kind) for byte in arguments[2:]))
            return _opaque(builder, builder.bitcast(passed, ir.IntType(SCAN_BYTES)))

        return types.uint64(data, types.int64, types.uint8, types.uint8), generate

    return scan


@_byte_test
def bytes_within(builder: Any, byte: Any, low: Any, high: Any) -> Any:
    """Set a bit for each of the 64 bytes that lies from `low` to `high`, both included."""
    return builder.icmp_unsigned("<=", builder.sub(byte, low), builder.sub(high, low))


@_byte_test
def bytes_equal(builder: Any, byte: Any, mask: Any, value: Any) -> Any:
    """Set a bit for each of the 64 bytes for which `byte & mask == value`."""
    return builder.icmp_unsigned("==", builder.and_(byte, mask), value)


@intrinsic  # type: ignore[untyped-decorator]
def least_ahead(typing_context: Any, values: Any, start: Any, count: Any) -> Any:
    """Return the least of values[start + i] * LANES + i, for i below `count` and LANES.

    It reads LANES int32 values, however few it uses.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(cgutils.int32_t, LANES)
        found = _load(builder, _address(context, builder, signature.args, arguments), kind)
        lanes = kind(list(range(LANES)))
        found = builder.add(builder.mul(found, kind([LANES] * LANES)), lanes)
        wanted = builder.icmp_signed("<", lanes, _spread(builder, arguments[2], kind))
        reduce = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(cgutils.int32_t, [kind]),
            f"llvm.vector.reduce.smin.v{LANES}i32",
        )
        return builder.call(reduce, [builder.select(wanted, found, kind([2**31 - 1] * LANES))])

    return types.int32(values, types.int64, types.int32), generate


@intrinsic  # type: ignore[untyped-decorator]
def add_ahead(
    typing_context: Any, data: Any, start: Any, target: Any, place: Any, term: Any
) -> Any:
    """Write the eight bytes from data.flat[start] on, each plus `term`, to target[place] on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.VectorType(context.get_value_type(target.dtype), 8)
        address = _address(context, builder, signature.args, arguments)
        found = builder.zext(_load(builder, address, ir.VectorType(cgutils.int8_t, 8)), kind)
        address = _address(context, builder, signature.args[2:], arguments[2:])
        sums = builder.add(found, _spread(builder, arguments[4], kind))
        builder.store(sums, builder.bitcast(address, kind.as_pointer()), align=1)
        return context.get_dummy_value()

    return types.void(data, types.int64, target, types.int64, target.dtype), generate


def row_adder(count: int, width: int) -> Any:
    """Make a function that adds `count` rows of `width` int8 numbers, a multiple of 8, to int16s.

    It takes (table, starts, column, target, place). The rows begin at the entries of `table` that
    starts[:count, column] name, and their sum is added to target[place:place + width].
    """
    narrow, wide = (ir.VectorType(ir.IntType(bits), width) for bits in (8, 16))

    @intrinsic  # type: ignore[untyped-decorator]
    def add(typing_context: Any, table: Any, starts: Any, column: Any, target: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            listed, total = context.make_array(starts)(context, builder, arguments[1]), wide(None)
            for row in map(cgutils.intp_t, range(count)):
                place = [row, arguments[2]]
                start = builder.load(
                    cgutils.get_item_pointer(context, builder, starts, listed, place)
                )
                address = _address(context, builder, signature.args, [arguments[0], start])
                total = builder.add(total, builder.sext(_load(builder, address, narrow), wide))
            into = _address(context, builder, signature.args[3:], arguments[3:])
            # Eight at a time, since a read that straddles two recent writes has to wait for them.
            for lane in range(0, width, 8):
                lanes = ir.VectorType(cgutils.int32_t, 8)(list(range(lane, lane + 8)))
                part = builder.shuffle_vector(total, total, lanes)
                address = builder.gep(into, [cgutils.int32_t(lane)])
                part = builder.add(part, _load(builder, address, part.type))
                builder.store(part, builder.bitcast(address, part.type.as_pointer()), align=1)
            return context.get_dummy_value()

        return types.void(table, starts, types.int64, target, types.int64), generate

    return add


def _bit_counter(instruction: str, *flags: Any) -> Any:
    @intrinsic  # type: ignore[untyped-decorator]
    def count(typing_context: Any, bits: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(arguments[0], *flags)

        return types.int64(types.uint64), generate

    return count


count_ones = _bit_counter("ctpop")
trailing_zeros = _bit_counter("cttz", cgutils.false_bit)
leading_zeros = _bit_counter("ctlz", cgutils.false_bit)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to bring array.flat[index] into the cache. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature.args, arguments)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep, is_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(
            function, [builder.bitcast(address, cgutils.voidptr_t), for_reading, keep, is_data]
        )
        return context.get_dummy_value()

    return types.void(array, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def pointer_to(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.int64), generate
