"""What tells one bug in LLVM from another: if it can be seen, what the pass did to the IR."""

import re
from collections.abc import Iterator

from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import Cause, Grouping
from fuzzer.targets.features import EXTREME, Features
from fuzzer.targets.llvm import flags, operations
from fuzzer.targets.result import Result

_ADDRESSING = frozenset(("concatenate", "slice"))  # to the optimizer, these are only other addresses
# HLO ops and IR operations that LLVM handles by much the same code.
_ALIKE = {
    **dict.fromkeys(("dot", "convolution", "reduce-window"), "reduce"),
    "clamp": EXTREME,
    "remainder": "divide",
    **dict.fromkeys(("udiv", "urem", "sdiv", "srem"), "division"),
    **dict.fromkeys(("shl", "lshr", "ashr"), "shift"),
    **dict.fromkeys(("fptosi", "fptoui"), "convert from float"),
    **dict.fromkeys(("smax", "smin", "umax", "umin"), "min or max"),
}
# The emitter puts these around a shift or a conversion, to give it a meaning for every operand.
_GUARDS = ("icmp", "fcmp", "select")
# A narrower type can change what these compute, since they see the high bits of their operands.
_SEES_HIGH_BITS = re.compile(r"icmp|shl|[la]shr|[su](?:div|rem|max|min|itofp)|abs")
# Each makes the loop vectorizer build a loop in another way, where the other flags only steer its costs.
_OTHER_LOOPS = ("epilogue-vectorization-force-VF", "prefer-inloop-reductions")
_OPERATION = re.compile(
    r"(?m)^ +%\S+ = (?:(?:tail )?call [^@\n]*@llvm\.(?:vector\.reduce\.)?"
    r"([a-z_.]+?)\.(?:nx)?[vif]\d\S*?\(|([a-z]+))(.*)"
)
# A crash that names its functions or its node is the same on every architecture.
# The exception is a bitcast, which any legalization may leave behind.
_SPECIFIC = re.compile(r"SIG\w+ in \w+::|LLVM ERROR: Cannot select: [^=]*= (?!bitcast)")
_ELEMENT_TYPE = re.compile(r"(?<![%.\w])(?:i\d+|half|bfloat|float|double)\b")


def _typed_operations(ir: str) -> list[tuple[str, tuple[str, ...]]]:
    """In order, each with the element types that it takes and gives."""
    found = _OPERATION.findall(ir)
    return [(a or b, tuple(dict.fromkeys(_ELEMENT_TYPE.findall(rest)))) for a, b, rest in found]


def _swaps(before: str, after: str) -> Iterator[str]:
    """The operations that took the place of others on the same types."""
    effect = operations.effect(before, after)
    gone = {(name, types) for name, types in _typed_operations(before) if f"-{name}" in effect}
    for name, types in _typed_operations(after):
        if f"+{name}" in effect:
            yield from (f"{old} becomes {name}" for old, old_types in gone if old_types == types)


def _narrowed(before: str, after: str) -> list[str]:
    """The last operation that is now done in a type that it had not, where that can matter."""
    old = set(_typed_operations(before))
    names = {name for name, _ in old}
    changed = [
        name
        for name, types in _typed_operations(after)
        if _SEES_HIGH_BITS.fullmatch(name) and name in names and (name, types) not in old
    ]
    return [f"{_ALIKE.get(name, name)} is narrowed" for name in changed[-1:]]


def _evidence(result: Result, culprit: Blame) -> list[str]:
    """The strongest that there is."""
    if culprit.back_end:  # it is right if any of these is done lane by lane
        needs = [opcode for opcode in culprit.needs if opcode not in _GUARDS] or culprit.needs
        return [f"vector {_ALIKE.get(opcode, opcode)}" for opcode in needs]
    if culprit.broken_promise:
        return [f"poison from {culprit.broken_promise.split()[2]}"]
    named = map(flags.name_of, result.trial.settings.flags)
    if culprit.name == "loop-vectorize" and (other := [f"-{name}" for name in named if name in _OTHER_LOOPS]):
        return other
    if not culprit.after:
        return []
    narrowed = _narrowed(culprit.before, culprit.after) if culprit.name == "slp-vectorizer" else []
    return narrowed or list(_swaps(culprit.before, culprit.after))


class LlvmGrouping(Grouping):
    def place(self, result: Result, culprit: Blame) -> str:
        is_for_one_arch = culprit.back_end and (result.is_miscompile or not _SPECIFIC.match(result.detail))
        return f"{culprit.name} {result.trial.settings.arch}" if is_for_one_arch else culprit.name

    def is_crash_enough(self) -> bool:
        """Most assertions are in the IR's own classes, and the fault is in the pass that misuses them."""
        return False

    def essentials(self, result: Result, place: str) -> Features:
        ops = super().essentials(result, place)
        return ops if place.endswith(f" {result.trial.settings.arch}") else ops - _ADDRESSING

    def traits(self, result: Result) -> Features:
        """By the time LLVM sees them, they are only index arithmetic."""
        return frozenset()

    def trigger(self, result: Result, culprit: Blame, essentials: Features, types: Features) -> Features:
        """LLVM never sees HLO's unusual types, since our compiler spells them out in ordinary ones."""
        return frozenset(_evidence(result, culprit) or (_ALIKE.get(op, op) for op in essentials))

    def may_reduce_to(self, unreduced: Cause, cause: Cause) -> bool:
        """Many bugs in one pass need the same ops, but what the pass did shows before any reduction."""
        return super().may_reduce_to(unreduced, cause) and cause.trigger <= unreduced.trigger
