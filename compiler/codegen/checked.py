"""The checked build: the same IR, with a trap on every promise that it breaks.

If a program runs to the end here and gives the right result, its IR has no undefined behaviour on
those inputs, and a wrong result from an optimized build is LLVM's.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise

from compiler.codegen.function import Function, Pointer, Unit
from compiler.codegen.style import Style
from compiler.codegen.values import Value, constant

BROKEN_PROMISE = "broken promise: "
_ALL_PAIRS = 24


class CheckedFunction(Function):
    def __init__(self, unit: Unit, style: Style, parameters: Sequence[Pointer]) -> None:
        super().__init__(unit, style, parameters)
        spans = [(self._integer(p.ref), p) for p in parameters if p.bytes]
        for _, pointer in spans if style.aligned else ():
            self._check_alignment(pointer.ref, pointer.alignment)
        pairs = combinations(spans, 2) if len(spans) <= _ALL_PAIRS else pairwise(spans)
        for (x, first), (y, second) in pairs if style.noalias else ():
            x_inside = self.icmp("ult", self._plain("sub", x, y), second.bytes)
            y_inside = self.icmp("ult", self._plain("sub", y, x), first.bytes)
            self._trap_if(self._plain("or", x_inside, y_inside), "noalias")

    def _plain(self, op: str, x: Value, y: Value | float) -> Value:
        return super().binary(op, x, y)

    def _integer(self, address: str) -> Value:
        return self.pure("i64", f"ptrtoint ptr {address} to i64")

    def _trap_if(self, broken: Value, promise: str) -> None:
        if broken.lanes > 1:
            broken = self.icmp("ne", self.pure(f"i{broken.lanes}", f"bitcast {broken} to i{broken.lanes}"), 0)
        text = f"{BROKEN_PROMISE}{promise}"
        size = len(text) + 1
        message = self.unit.define("message", f'@? = private constant [{size} x i8] c"{text}\\0A"')
        self.unit.declare("declare i64 @write(i32, ptr, i64)")
        self.unit.declare("declare void @llvm.trap()")
        trap = self.unit.define(
            "trap",
            "define internal void @?(i1 %broken, ptr %message, i64 %size) {\n"
            "  br i1 %broken, label %stop, label %go\n"
            "stop:\n  %n = call i64 @write(i32 2, ptr %message, i64 %size)\n"
            "  call void @llvm.trap()\n  unreachable\n"
            "go:\n  ret void\n}\n",
        )
        self.lines.append(f"  call void {trap}({broken}, ptr {message}, i64 {size})")

    def _check_alignment(self, address: str, alignment: int) -> None:
        if alignment > 1:
            low_bits = self._plain("and", self._integer(address), alignment - 1)
            self._trap_if(self.icmp("ne", low_bits, 0), "align")

    def binary(self, op: str, x: Value, y: Value | float, flags: str = "") -> Value:
        y = y if isinstance(y, Value) else x.like(y)
        if op in ("shl", "lshr", "ashr"):
            self._trap_if(self.icmp("uge", y, x.bits), "shift range")
        if op in ("udiv", "urem", "sdiv", "srem"):
            self._trap_if(self.icmp("eq", y, 0), "division by zero")
        if op in ("sdiv", "srem"):
            lowest, minus_one = self.icmp("eq", x, 1 << x.bits - 1), self.icmp("eq", y, -1)
            self._trap_if(self._plain("and", lowest, minus_one), "division overflow")
        result = self._plain(op, x, y)
        for flag, extend in (("nsw", "sext"), ("nuw", "zext")):
            if flag in flags:
                a, b, narrow = (self.cast(extend, v, f"i{2 * x.bits}") for v in (x, y, result))
                self._trap_if(self.icmp("ne", self._plain(op, a, b), narrow), flag)
        for value in (x, y, result) if flags == "fast" else ():
            self._trap_if(self.fcmp("uno", value, value), "nnan")
            self._trap_if(self.fcmp("oeq", self.intrinsic("fabs", value), float("inf")), "ninf")
        return result

    def cast(self, op: str, x: Value, scalar: str) -> Value:
        if op in ("fptosi", "fptoui"):
            span, whole = 2.0 ** int(scalar[1:]), self.intrinsic("trunc", x)
            low = -span / 2 if op == "fptosi" else 0.0
            outside = self.fcmp("ult", whole, low), self.fcmp("uge", whole, low + span)
            self._trap_if(self._plain("or", *outside), "convert range")
        return super().cast(op, x, scalar)

    def address(self, base: Pointer, scalar: str, width: int, offset: Value, count: int = 1) -> str:
        last = constant("i64", base.bytes // width - count)
        wide = self.resize(offset, 64, signed=True)
        outside = self.icmp("slt", wide, 0), self.icmp("sgt", wide, last)
        self._trap_if(self._plain("or", *outside), "inbounds")
        return super().address(base, scalar, width, offset, count)

    def load(self, scalar: str, address: str, alignment: int, lanes: int = 1) -> Value:
        self._check_alignment(address, alignment)
        return super().load(scalar, address, alignment, lanes)

    def store(self, value: Value, address: str, alignment: int) -> None:
        self._check_alignment(address, alignment)
        super().store(value, address, alignment)
