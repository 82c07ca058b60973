"""Other ways to write an op, each exact, that reach types and intrinsics which the plain way never does.

An idiom gives None for an op that it does not cover. `Style.idioms` names those in use.
"""

from collections.abc import Callable

from compiler.codegen.function import Function
from compiler.codegen.values import Value, constant, vector_type

# From the function, the op, whether its integers are signed, and its operands. The op is an opcode, or a
# comparison's direction in lower case.
Idiom = Callable[..., Value | None]
_ORDERS = ("lt", "gt", "le", "ge")
_PLAIN = {"add": "add", "subtract": "sub", "multiply": "mul"}
_NAN, _ZERO, _FINITE, _NUMBER = 0x3, 0x60, 0x1F8, 0x3FC  # masks of llvm.is.fpclass


def _by_less_than(f: Function, op: str, x: Value, y: Value, less: Callable[[Value, Value], Value]) -> Value:
    result = less(x, y) if op in ("lt", "ge") else less(y, x)
    return result if op in ("lt", "gt") else f.binary("xor", result, 1)


def _with_overflow(f: Function, op: str, signed: bool, x: Value, y: Value) -> tuple[Value, Value]:
    pair = f"{{ {x.type}, {vector_type('i1', x.lanes)} }}"
    callee = f"{pair} @llvm.{'s' if signed else 'u'}{op}.with.overflow.{x.suffix}"
    f.unit.declare(f"declare {callee}({x.type}, {x.type})")
    both = f.pure(pair, f"call {callee}({x}, {y})")
    return f.pure(x.scalar, f"extractvalue {both}, 0", x.lanes), f.pure(
        "i1", f"extractvalue {both}, 1", x.lanes
    )


def _overflow(f: Function, op: str, signed: bool, *operands: Value) -> Value | None:
    def less(x: Value, y: Value) -> Value:
        difference, overflows = _with_overflow(f, "sub", signed, x, y)
        return f.binary("xor", f.icmp("slt", difference, 0), overflows) if signed else overflows

    if op in _ORDERS:
        return _by_less_than(f, op, operands[0], operands[1], less)
    is_inline = op != "multiply" or operands[0].bits < 64  # or some back ends call compiler-rt
    return _with_overflow(f, _PLAIN[op], signed, *operands)[0] if op in _PLAIN and is_inline else None


def _three_way(f: Function, op: str, signed: bool, x: Value, y: Value | None = None) -> Value | None:
    if op not in (*_ORDERS, "sign"):
        return None
    result = x if op == "sign" else constant("i8", 0, x.lanes)
    name = f"llvm.{'s' if signed else 'u'}cmp.{result.suffix}.{x.suffix}"
    order = f.call(name, result.scalar, x, y or x.like(0))
    return order if op == "sign" else f.icmp(f"s{op}", order, 0)


def _saturating(f: Function, op: str, signed: bool, *operands: Value) -> Value | None:
    def less(x: Value, y: Value) -> Value:
        if signed:
            return f.icmp("slt", f.intrinsic("ssub.sat", x, y), 0)
        return f.icmp("ne", f.intrinsic("usub.sat", y, x), 0)

    if op in _ORDERS:
        return _by_less_than(f, op, operands[0], operands[1], less)
    if signed or op not in ("minimum", "maximum"):
        return None
    x, y = operands
    if op == "maximum":
        return f.binary("add", f.intrinsic("usub.sat", x, y), y)
    room = f.binary("xor", y, -1)
    return f.binary("sub", f.intrinsic("uadd.sat", x, room), room)


def _funnel(f: Function, op: str, _: bool, *operands: Value) -> Value | None:
    if op not in ("shift-left", "shift-right-logical"):
        return None
    (x, amount), zero = operands, operands[0].like(0)
    shifted = (
        f.intrinsic("fshl", x, zero, amount) if op == "shift-left" else f.intrinsic("fshr", zero, x, amount)
    )
    return f.select(f.icmp("ult", amount, x.bits), shifted, zero)


def _bit_order(f: Function, op: str, _: bool, x: Value, *rest: Value) -> Value | None:
    if op == "count-leading-zeros":
        return f.intrinsic("cttz", f.intrinsic("bitreverse", x), constant("i1", 0))
    if op == "shift-right-logical":
        return f.intrinsic("bitreverse", f.shift_or("shl", f.intrinsic("bitreverse", x), rest[0], x.like(0)))
    if op in ("and", "or", "xor") and x.bits % 16 == 0:
        return f.intrinsic("bswap", f.binary(op, f.intrinsic("bswap", x), f.intrinsic("bswap", rest[0])))
    return None


def _widened(bits: Callable[[int], int]) -> Idiom:
    def idiom(f: Function, op: str, signed: bool, *operands: Value) -> Value | None:
        narrow, sign = operands[0].bits, "s" if signed else "u"
        if op not in (*_ORDERS, "minimum", "maximum", "abs", *_PLAIN):
            return None
        x, *rest = (f.resize(each, bits(narrow), signed) for each in operands)
        if op in _ORDERS:
            return f.icmp(sign + op, x, rest[0])
        if op in _PLAIN:  # in the wide type a sum, a difference and a product of halves cannot overflow
            fits = op != "multiply" or x.bits >= 2 * narrow
            flags = "" if not fits else "nsw" if signed or op == "subtract" else "nuw"
            return f.resize(f.binary(_PLAIN[op], x, rest[0], flags), narrow)
        name, rest = ("abs", [constant("i1", 0)]) if op == "abs" else (sign + op[:3], rest)
        return f.resize(f.intrinsic(name, x, *rest), narrow)

    return idiom


def _packed(f: Function, op: str, _: bool, *vectors: Value) -> Value | None:
    """Logic on a vector, done on the one integer that has its bits."""
    first, whole = vectors[0], f"i{vectors[0].lanes * vectors[0].bits}"
    if first.lanes == 1 or first.lanes * first.bits > 256 or op not in ("and", "or", "xor", "not"):
        return None
    x, *rest = (f.pure(whole, f"bitcast {vector} to {whole}") for vector in vectors)
    bits = f.binary(op, x, rest[0]) if rest else f.binary("xor", x, -1)
    return f.pure(first.scalar, f"bitcast {bits} to {first.type}", first.lanes)


def _is_class(f: Function, x: Value, mask: int) -> Value:
    return f.call(f"llvm.is.fpclass.{x.suffix}", "i1", x, constant("i32", mask))


def _float_classes(f: Function, op: str, _: bool, x: Value, *rest: Value) -> Value | None:
    if op == "is-finite":
        return _is_class(f, x, _FINITE)
    if op == "sign":
        return f.select(_is_class(f, x, _ZERO | _NAN), x, f.intrinsic("copysign", x.like(1), x))
    if op in ("eq", "ne") and rest[0] == x:
        return _is_class(f, x, _NAN if op == "ne" else _NUMBER)
    return None


def _float_bits(f: Function, op: str, _: bool, x: Value, *rest: Value) -> Value | None:
    if op not in ("negate", "abs"):
        return None
    bits, sign = f.cast("bitcast", x, f"i{x.bits}"), 1 << x.bits - 1
    changed = f.binary("xor", bits, sign) if op == "negate" else f.binary("and", bits, sign - 1)
    return f.cast("bitcast", changed, x.scalar)


def _number_extreme(names: dict[str, str], orders_zeros: bool) -> Idiom:
    """These intrinsics pass over a NaN, where HLO's ops give one."""

    def idiom(f: Function, op: str, _: bool, *operands: Value) -> Value | None:
        if op not in names:
            return None
        (x, y), chosen = operands, f.intrinsic(names[op], *operands)
        if not orders_zeros:
            bits = [f.cast("bitcast", each, f"i{x.bits}") for each in operands]
            tied = f.binary("and" if op == "maximum" else "or", bits[0], bits[1])
            chosen = f.select(f.fcmp("oeq", x, y), f.cast("bitcast", tied, x.scalar), chosen)
        return f.select(f.fcmp("uno", x, y), x.like(float("nan")), chosen)

    return idiom


ON_INTEGERS: dict[str, Idiom] = {
    "overflow": _overflow,
    "three-way": _three_way,
    "saturating": _saturating,
    "funnel": _funnel,
    "bit-order": _bit_order,
    "packed": _packed,
    "odd-widths": _widened(lambda bits: bits * 3 // 2),
    "double-widths": _widened(lambda bits: 2 * bits),
}
ON_PREDICATES: dict[str, Idiom] = {"mask-bits": _packed}
ON_FLOATS: dict[str, Idiom] = {
    "float-classes": _float_classes,
    "float-bits": _float_bits,
    "maxnum": _number_extreme({"maximum": "maxnum", "minimum": "minnum"}, orders_zeros=False),
    "maximumnum": _number_extreme({"maximum": "maximumnum", "minimum": "minimumnum"}, orders_zeros=True),
}
# These change more than one op, and are looked for where that is written.
MASKED, REDUCTIONS, SMALL_FLOAT_MATH = "masked", "reductions", "small-float-math"
NAMES = (*ON_INTEGERS, *ON_PREDICATES, *ON_FLOATS, MASKED, REDUCTIONS, SMALL_FLOAT_MATH)
SINCE = {"three-way": 19, "maximumnum": 20}  # the first release of LLVM that has the intrinsic


def rewritten(f: Function, op: str, signed: bool, *operands: Value) -> Value | None:
    """By the first of the style's idioms that covers the op."""
    x = operands[0]
    table = ON_FLOATS if x.is_float else ON_PREDICATES if x.bits == 1 else ON_INTEGERS
    for name in f.style.idioms:
        if name in table and (result := table[name](f, op, signed, *operands)):
            return result
    return None


def select(f: Function, test: Value, yes: Value, no: Value) -> Value:
    """With the idiom, vectors are merged in a stack slot: integers by a masked store, floats by a load."""
    if MASKED not in f.style.idioms or test.lanes == 1 or yes.bits < 8:
        return f.select(test, yes, no)
    slot, width = f.slot(yes.type, 16), f"i32 {yes.bits // 8}"
    f.store(yes if yes.is_float else no, slot, 16)
    if yes.is_float:
        callee = f"{yes.type} @llvm.masked.load.{yes.suffix}.p0"
        f.unit.declare(f"declare {callee}(ptr, i32, {test.type}, {no.type})")
        return f.emit(yes.scalar, f"call {callee}(ptr {slot}, {width}, {test}, {no})", yes.lanes)
    callee = f"void @llvm.masked.store.{yes.suffix}.p0"
    f.unit.declare(f"declare {callee}({yes.type}, ptr, i32, {test.type})")
    f.lines.append(f"  call {callee}({yes}, ptr {slot}, {width}, {test})")
    return f.load(yes.scalar, slot, 16, yes.lanes)
