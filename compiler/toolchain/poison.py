"""Makes a wrong `nuw`, `nsw`, `exact`, `disjoint`, `nneg` or `samesign` show in the result.

An instruction that breaks such a promise gives poison, which may stand for any value. Machine code
nearly always gives the value that the program needed, until some later pass relies on the promise.
Here it gives another value. That is a refinement, so IR that was right stays right.

The rules keep to what Python's `re` and `sed -E` share, since reproducers apply them too.
"""

import re
from collections.abc import Iterator

_NAME = r"^  %([-a-zA-Z0-9_.]+) = "
_OPERAND = r"(%[^ ,]+|<[^>]*>|splat \([^)]*\)|[-a-z0-9]+)"
_WIDE = "i[2-9]|i[0-9][0-9]+"
_ZERO = "zeroinitializer"
# By opcode and flag, the steps whose last is true where the promise is broken. `a` and `b` are the
# operands, of type T with masks of type M; `r` is the result, and `s0`, `s1`... are the steps.
_UNDONE = "icmp ne {T} {s0}, {a}"
_SIGN_DIFFERS = f"icmp slt {{T}} {{b}}, {_ZERO}", "xor {M} {s0}, {s1}"
_BINARY = {
    ("add", "nuw"): ("icmp ult {T} {r}, {a}",),
    ("sub", "nuw"): ("icmp ult {T} {a}, {b}",),
    ("shl", "nuw"): ("lshr {T} {r}, {b}", _UNDONE),
    ("add", "nsw"): ("icmp slt {T} {r}, {a}", *_SIGN_DIFFERS),
    ("sub", "nsw"): ("icmp sgt {T} {r}, {a}", *_SIGN_DIFFERS),
    ("shl", "nsw"): ("ashr {T} {r}, {b}", _UNDONE),
    ("lshr", "exact"): ("shl {T} {r}, {b}", _UNDONE),
    ("ashr", "exact"): ("shl {T} {r}, {b}", _UNDONE),
    ("udiv", "exact"): ("mul {T} {r}, {b}", _UNDONE),
    ("sdiv", "exact"): ("mul {T} {r}, {b}", _UNDONE),
    ("or", "disjoint"): ("and {T} {a}, {b}", f"icmp ne {{T}} {{s0}}, {_ZERO}"),
}
_EXTENSIONS = {"nuw": "zext", "nsw": "sext"}
# Where the promise holds, these mean the same.
_SWAPS = (
    ("= zext nneg ", "= sext "),
    ("= uitofp nneg ", "= sitofp "),
    ("= icmp samesign u", "= icmp s"),
)


def _type(elements: str) -> str:
    return f"(<[a-z0-9 ]+ x |)({elements})(>?)"


def _inverted(flag: str, plain: str, steps: tuple[str, ...], result: str, one_bit: bool = False) -> str:
    """The instruction without its flag, with every bit inverted where the promise is broken."""
    steps = steps if one_bit else (*steps, f"sext {{M}} {{s{len(steps) - 1}}} to {result}")
    names = {name: rf"%{flag}.{name}.\1" for name in ("r", *(f"s{k}" for k in range(len(steps))))}
    lines = [f"  {name} = {step}" for name, step in zip(names.values(), (plain, *steps), strict=True)]
    text = r"\n".join([*lines, rf"  %\1 = xor {result} {{r}}, {{s{len(steps) - 1}}}"])
    return text.format(T=r"\3\4\5", M=r"\3i1\5", W=r"\3i64\5", a=r"\6", b=r"\7", **names)


def _rules() -> Iterator[tuple[str, str, str]]:
    """Text that the IR must have, a pattern and its replacement. `nuw` goes first, and leaves `nsw`."""

    def binary(opcode: str, flag: str, elements: str, steps: tuple[str, ...]) -> tuple[str, str, str]:
        pattern = f"{_NAME}{opcode} {flag}( nsw|) {_type(elements)} {_OPERAND}, {_OPERAND}$"
        return f"{opcode} {flag}", pattern, _inverted(flag, rf"{opcode}\2 {{T}} {{a}}, {{b}}", steps, "{T}")

    for (opcode, flag), steps in _BINARY.items():
        yield binary(opcode, flag, _WIDE, steps)
    for flag, extend in _EXTENSIONS.items():
        widened = tuple(f"{extend} {{T}} {{{name}}} to {{W}}" for name in "abr")
        yield binary("mul", flag, "i8|i16|i32", (*widened, "mul {W} {s0}, {s1}", "icmp ne {W} {s2}, {s3}"))
        for elements in (_WIDE, "i1"):
            narrow = f"((<[a-z0-9 ]+ x |)({elements})>?)"
            pattern = f"{_NAME}trunc {flag}( nsw|) {_type(_WIDE)} {_OPERAND} to {narrow}$"
            steps = (f"{extend} {{b}} {{r}} to {{T}}", _UNDONE)  # `b` is the narrow type
            plain = r"trunc\2 {T} {a} to {b}"
            yield f"trunc {flag}", pattern, _inverted(flag, plain, steps, "{b}", elements == "i1")
    yield from ((old, old, new) for old, new in _SWAPS)


_RULES = [(needle, re.compile(pattern, re.M), replacement) for needle, pattern, replacement in _rules()]


def expose(ir: str) -> str:
    """`ir` is as LLVM prints it."""
    for needle, pattern, replacement in _RULES:
        ir = pattern.sub(replacement, ir) if needle in ir else ir
    return ir


def sed_script() -> str:
    """Does what `expose` does, under `sed -E -f`."""
    rules = (f"s/{pattern.pattern}/{replacement}/Mg\n" for _, pattern, replacement in _RULES)
    return "# Where an instruction's flag does not hold, its result is poison: invert it.\n" + "".join(rules)
