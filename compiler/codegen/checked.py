"""The checked build: the same IR, with a trap on every promise that it breaks.

If a program runs to the end here and gives the right result, its IR has no undefined behaviour on
those inputs, and a wrong result from an optimized build is LLVM's.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations, pairwise

from compiler.codegen.function import Function, Pointer, Unit
from compiler.codegen.style import Style
from compiler.codegen.values import Value, constant

BROKEN_PROMISE = "broken promise: "
_ALL_PAIRS = 24


def _integer(f: Function, pointer: Value) -> Value:
    return f.pure("i64", f"ptrtoint {pointer} to i64")


def _misaligned(f: Function, pointer: Value, mask: Value) -> Value:
    return f.icmp("ne", f.binary("and", _integer(f, pointer), mask), 0)


def _overlap(f: Function, first: Value, first_bytes: Value, second: Value, second_bytes: Value) -> Value:
    x, y = _integer(f, first), _integer(f, second)
    x_inside = f.icmp("ult", f.binary("sub", x, y), second_bytes)
    return f.binary("or", x_inside, f.icmp("ult", f.binary("sub", y, x), first_bytes))


def _wraps(op: str, extend: str, f: Function, x: Value, y: Value) -> Value:
    a, b, narrow = (f.cast(extend, v, f"i{2 * x.bits}") for v in (x, y, f.binary(op, x, y)))
    return f.icmp("ne", f.binary(op, a, b), narrow)


def _quotient_overflows(f: Function, x: Value, y: Value) -> Value:
    return f.binary("and", f.icmp("eq", x, 1 << x.bits - 1), f.icmp("eq", y, -1))


def _does_not_fit(low: float, span: float, f: Function, x: Value) -> Value:
    whole = f.intrinsic("trunc", x)
    return f.binary("or", f.fcmp("ult", whole, low), f.fcmp("uge", whole, low + span))


def _outside(f: Function, offset: Value, last: Value) -> Value:
    wide = f.resize(offset, 64, signed=True)
    return f.binary("or", f.icmp("slt", wide, 0), f.icmp("sgt", wide, last))


class CheckedFunction(Function):
    def __init__(self, unit: Unit, style: Style, parameters: Sequence[Pointer]) -> None:
        super().__init__(unit, style, parameters)
        used = [p for p in parameters if p.bytes]
        for pointer in used if style.aligned else ():
            self._check_alignment(pointer.ref, pointer.alignment)
        spans = [(Value("ptr", p.ref), constant("i64", p.bytes)) for p in used]
        pairs = combinations(spans, 2) if len(spans) <= _ALL_PAIRS else pairwise(spans)
        for first, second in pairs if style.noalias else ():
            self._check("noalias", _overlap, *first, *second)

    def _check(self, promise: str, is_broken: Callable[..., Value], *values: Value) -> None:
        """Each kind of check is a function of its own, which keeps the build small."""
        key = (promise, *(value.type for value in values))
        if key not in self.unit.tables:
            f = Function(self.unit, self.style, ())
            parameters = [value._replace(ref=f"%p{k}") for k, value in enumerate(values)]
            broken = is_broken(f, *parameters)
            if broken.lanes > 1:
                broken = f.icmp("ne", f.pure(f"i{broken.lanes}", f"bitcast {broken} to i{broken.lanes}"), 0)
            f.branch(broken, "stop", "go")
            text = f"{BROKEN_PROMISE}{promise}"
            message = self.unit.define(
                "message", f'@? = private constant [{len(text) + 1} x i8] c"{text}\\0A"'
            )
            self.unit.declare("declare i64 @write(i32, ptr, i64)")
            self.unit.declare("declare void @llvm.trap()")
            lines = [f"define internal void @?({', '.join(map(str, parameters))}) #0 {{", *f.lines, "stop:"]
            lines += [
                f"  %n = call i64 @write(i32 2, ptr {message}, i64 {len(text) + 1})",
                "  call void @llvm.trap()",
            ]
            self.unit.tables[key] = self.unit.define(
                "check", "\n".join([*lines, "  unreachable", "go:", "  ret void", "}"])
            )
        call = f"  call void {self.unit.tables[key]}({', '.join(map(str, values))})"
        if call not in self.known:
            self.known[call] = True
            self.lines.append(call)

    def _check_alignment(self, address: str, alignment: int) -> None:
        if alignment > 1:
            self._check("align", _misaligned, Value("ptr", address), constant("i64", alignment - 1))

    def binary(self, op: str, x: Value, y: Value | float, flags: str = "") -> Value:
        y = y if isinstance(y, Value) else x.like(y)
        if op in ("shl", "lshr", "ashr"):
            self._check("shift range", lambda f, amount: f.icmp("uge", amount, amount.bits), y)
        if op in ("udiv", "urem", "sdiv", "srem"):
            self._check("division by zero", lambda f, divisor: f.icmp("eq", divisor, 0), y)
        if op in ("sdiv", "srem"):
            self._check("division overflow", _quotient_overflows, x, y)
        for flag, extend in (("nsw", "sext"), ("nuw", "zext")):
            if flag in flags:
                self._check(f"{flag} on {op}", partial(_wraps, op, extend), x, y)
        result = super().binary(op, x, y)
        for value in (x, y, result) if flags == "fast" else ():
            self._check("nnan", lambda f, v: f.fcmp("uno", v, v), value)
            self._check("ninf", lambda f, v: f.fcmp("oeq", f.intrinsic("fabs", v), float("inf")), value)
        return result

    def cast(self, op: str, x: Value, scalar: str) -> Value:
        if op in ("fptosi", "fptoui"):
            span = 2.0 ** int(scalar[1:])
            self._check(
                f"range of {op} to {scalar}", partial(_does_not_fit, -span / 2 * (op == "fptosi"), span), x
            )
        return super().cast(op, x, scalar)

    def address(self, base: Pointer, scalar: str, width: int, offset: Value, count: int = 1) -> str:
        self._check("inbounds", _outside, offset, constant("i64", base.bytes // width - count))
        return super().address(base, scalar, width, offset, count)

    def load(self, scalar: str, address: str, alignment: int, lanes: int = 1) -> Value:
        self._check_alignment(address, alignment)
        return super().load(scalar, address, alignment, lanes)

    def store(self, value: Value, address: str, alignment: int) -> None:
        self._check_alignment(address, alignment)
        super().store(value, address, alignment)
