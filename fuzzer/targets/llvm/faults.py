"""Deliberate miscompiles, to prove that the fuzzer can fail. They never count as real bugs.

Each corrupts IR from outside the compiler, once the pass that it is charged to has run.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from compiler.toolchain.llvm import Handle, Llvm
from compiler.toolchain.options import LlvmOptions

BACK_END = "isel"
SLP, LOOP = "slp-vectorizer", "loop-vectorize"


@dataclass(frozen=True)
class Fault:
    """Replaces matches of `pattern`, in which `<V>` is any vector type."""

    kind: str  # the sort of real bug that it is modelled on
    after: str
    pattern: str
    replacement: str | Callable[[re.Match[str]], str]
    count: int = 1  # of matches to replace, or 0 for all

    def apply(self, ir: str) -> str:
        """To each function, since programs share a module."""
        pattern = re.compile(self.pattern.replace("<V>", r"<\d+ x \w+>"))
        functions = re.split(r"(?m)^(?=define )", ir)
        # Or the loop vectorizer's fault would also strike what the SLP vectorizer makes after it.
        wanted = re.compile(r"vector\.body|%wide\.|%vec\." if self.after == LOOP else "")
        return "".join(
            pattern.sub(self.replacement, text, self.count) if wanted.search(text) else text
            for text in functions
        )


def _one_lane(match: re.Match[str]) -> str:
    type_, element, value, rest = match.groups()
    name = f"%planted{match.start()}"
    return f"  {name} = insertelement {type_} {value}, {element} 1.0, i64 1\n  store {type_} {name}{rest}"


def _swap_lanes(match: re.Match[str]) -> str:
    return f"{match[1]}i32 {match[3]}, i32 {match[2]}"


def _next_constant(match: re.Match[str]) -> str:
    return f"{match[1]}{int(match[2]) ^ 1}"


_X = r"[%\w.]+"
FAULTS = {
    "d74185": Fault(
        "one lane gets another value",
        SLP,
        r"  store (<(?!1 )\d+ x (float|double)>) (%[\w.]+)(,.*)",
        _one_lane,
        count=0,
    ),
    "sign-extend": Fault("width changes", SLP, r"= sext (<\d+ x i8>)", r"= zext \1"),
    "zero-extend": Fault("width changes", LOOP, r"= zext (?:nneg )?(<\d+ x i16>)", r"= sext \1"),
    "unsigned-convert": Fault("width changes", SLP, r"= uitofp (?:nneg )?(<\d+ x i64>)", r"= sitofp \1"),
    "narrow-shift": Fault("shifts", SLP, r"= ashr (?:exact )?(<\d+ x i16>)", r"= lshr \1"),
    "shift-amount": Fault(
        "shifts", LOOP, rf"(= shl (?:nuw |nsw )*<\d+ x i32> {_X}, splat \(i32 )(\d\d)", _next_constant
    ),
    "rotate-direction": Fault("shifts", SLP, r"(= (?:tail )?call <V> @llvm\.fsh)l(\.v\d+i\d+\()", r"\1r\2"),
    "mask-extend": Fault("i1 values", SLP, r"= sext (<\d+ x i1>)", r"= zext \1"),
    "mask-logic": Fault("i1 values", LOOP, r"= or (?:disjoint )?(<\d+ x i1>)", r"= xor \1"),
    "compare-boundary": Fault("compare and select", SLP, r"= icmp sgt (<\d+ x i16>)", r"= icmp sge \1"),
    "compare-nan": Fault("compare and select", LOOP, r"= fcmp olt (<\d+ x double>)", r"= fcmp ult \1"),
    "unsigned-max": Fault("min and max", SLP, r"(call <V> @llvm\.)umax(\.v\d+i8\()", r"\1smax\2"),
    "saturating-add": Fault("idioms", LOOP, r"(call <V> @llvm\.)sadd(\.sat\.)", r"\1uadd\2"),
    "saturating-subtract": Fault("idioms", SLP, r"(call <V> @llvm\.)usub(\.sat\.)", r"\1ssub\2"),
    "abs-poison": Fault(
        "poison and flags",
        SLP,
        rf"call (<\d+ x i32>) @llvm\.abs\.\w+\(<V> ({_X}), i1 false\).*",
        r"and \1 \2, splat (i32 2147483647)",
    ),
    "wrong-flag": Fault("poison and flags", SLP, r"= sub (<\d+ x i16>)", r"= sub nsw \1"),
    "signed-zero": Fault("poison and flags", LOOP, r"= fneg (<\d+ x float>)", r"= fsub \1 zeroinitializer,"),
    "reduce-xor": Fault("reductions", LOOP, r"(call \w+ @llvm\.vector\.reduce\.)xor", r"\1or"),
    "reduce-min": Fault("reductions", SLP, r"(call \w+ @llvm\.vector\.reduce\.)smin", r"\1umin"),
    "reduce-start": Fault(
        "reductions", LOOP, r"(%vec\.phi\w* = phi <\d+ x i64> \[ )zeroinitializer", r"\1splat (i64 1)"
    ),
    "last-index": Fault("argmax", LOOP, r"(%rdx\.select\.cmp[\w.]* = icmp )(?:eq|ne)", r"\1ugt"),
    "reverse-lanes": Fault(
        "reversed access", LOOP, r"(%reverse\w* = shufflevector [^\n]*)i32 (1), i32 (0)", _swap_lanes
    ),
    "strided-lanes": Fault(
        "strides", LOOP, r"(%strided\.vec\w* = shufflevector [^\n]*<)i32 (\d+), i32 (\d+)", _swap_lanes
    ),
    "alternate-lanes": Fault(
        "alternating opcodes",
        SLP,
        rf"(= shufflevector <4 x \w+> {_X}, <V> %{_X}, <4 x i32> <i32 0, i32 )(5)",
        lambda m: f"{m[1]}1",
    ),
    "lane-constant": Fault(
        "per-lane constants",
        SLP,
        rf"(= mul (?:nuw |nsw )*<V> {_X}, <i\d+ -?\d+, i\d+ )(-?\d+)",
        _next_constant,
    ),
    "reused-scalar": Fault(
        "reused scalars", SLP, rf"(= extractelement <\d+ x i64> {_X}, i\d+ )(3)\b", _next_constant
    ),
    "tail-mask": Fault(
        "tails and masks",
        LOOP,
        r"(= icmp ult <V> %vec\.(?:ind|iv)\w*, splat \(i\d+ )(\d+)",
        lambda m: f"{m[1]}{int(m[2]) - 1}",
    ),
    "narrow-counter": Fault(
        "narrow counters",
        LOOP,
        r"(%vec\.ind\.next\w* = add (?:nuw |nsw )*<\d+ x i8> [^\n]*splat \(i8 )(-?\d+)",
        _next_constant,
    ),
    "remainder-sign": Fault("width changes", SLP, r"= srem (<V>)", r"= urem \1"),
    "back-end-subtract": Fault("the back end", BACK_END, r"= sub (?:nuw |nsw )*(<V> %)", r"= add \1"),
}
# These end the process instead.
ABORT, HANG = "abort", "hang"
_FATAL_PATTERN = r"@llvm\.ctpop\."


class Planted:
    def __init__(self, llvm: Llvm, names: Sequence[str]) -> None:
        self._llvm, self._names = llvm, names
        self._faults = [FAULTS[name] for name in names if name in FAULTS]
        self._bisecting = False
        self.print_flags, self.parse, self.text = llvm.print_flags, llvm.parse, llvm.text

    def set_flags(self, flags: tuple[str, ...]) -> None:
        self._bisecting = any("opt-bisect-limit" in flag for flag in flags)
        self._llvm.set_flags(flags)

    def _has_run(self, name: str, options: LlvmOptions) -> bool:
        if not self._bisecting:
            return options.opt > 1
        log = os.pread(2, 1 << 24, 0).decode()
        spelt = {SLP: "SLPVectorizerPass", LOOP: "LoopVectorizePass"}[name]
        return bool(re.search(rf"BISECT: running pass \(\d+\) (?:{name}|{spelt}) ", log))

    def _corrupt(self, module: Handle, options: LlvmOptions, faults: Sequence[Fault]) -> Handle:
        before = after = self._llvm.text(module)
        for fault in faults:
            after = fault.apply(after)
        return module if after == before else self._llvm.parse(after, options)

    def optimize(self, module: Handle, options: LlvmOptions) -> Handle:
        module = self._llvm.optimize(module, options)
        if {ABORT, HANG} & set(self._names) and self._has_run(SLP, options):
            while re.search(_FATAL_PATTERN, self._llvm.text(module)):
                if ABORT in self._names:
                    os.write(2, b"planted.cpp:1: void run(): Assertion `!isPopCount()' failed.\n")
                    os.abort()
        due = [f for f in self._faults if f.after != BACK_END and self._has_run(f.after, options)]
        return self._corrupt(module, options, due) if due else module

    def emit(self, module: Handle, options: LlvmOptions, assembly: bool = False) -> bytes:
        if due := [fault for fault in self._faults if fault.after == BACK_END and options.opt > 0]:
            module = self._corrupt(module, options, due)
        return self._llvm.emit(module, options, assembly)
