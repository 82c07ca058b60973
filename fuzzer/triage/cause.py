"""When two failures have the same cause."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any

from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.toolchain.cpus import ARCHS
from fuzzer.check.check import Result, Verdict
from fuzzer.targets.blame import Blame
from fuzzer.targets.llvm import operations

# Present in nearly every program, whatever is wrong with it.
_HLO_PLUMBING = frozenset(
    ("parameter", "constant", "tuple", "get-tuple-element", "broadcast", "reshape", "copy", "call", "fusion")
)
# What the reducer puts where any op will do.
_STAND_INS = frozenset(("add", "negate"))
# Half of all reduced cases need these, so they tell few bugs apart.
_WEAK = frozenset(("widen", "narrow"))
# To LLVM's optimizer, these are only other addresses.
_ADDRESSING = frozenset(("concatenate", "slice"))
# Ops that LLVM sees as much the same.
_KIN = {
    **dict.fromkeys(("dot", "convolution", "reduce-window"), "reduce"),
    **dict.fromkeys(("minimum", "clamp"), "maximum"),
    "remainder": "divide",
}
_ELEMENTWISE = frozenset(name for name, op in OPS.items() if op.family is Family.ELEMENTWISE)
_POISON = "poison from "


def crash_kind(detail: str) -> str:
    """What is left of a crash's description without the particulars of one program."""
    detail = detail.rpartition("compiler. ")[2]
    if thrown := re.match(r"(SIG\w+ in [^\s,]+).*(, after throwing .*)", detail):
        return thrown[1] + thrown[2]  # whoever called the function that threw it
    if frames := re.match(r"SIG\w+ in [^\s,]+(?: < [^\s,]+)*", detail):
        return frames[0]
    if re.match(r"\S+:\d+\]", detail):  # a failed check in XLA, which may quote another
        return " ".join(re.findall(r"[\w.]+:\d+", detail)[:2])
    return re.sub(r"0x[0-9a-f]+|\d+|(?<=Cannot select).*", "", detail)[:160]


def _feature(i: Instruction) -> str | None:
    if i.opcode in _HLO_PLUMBING or i.opcode in _STAND_INS:
        return None
    if i.opcode != "convert":
        return "sort" if i.opcode == "topk" else i.opcode  # which is what compilers make of it
    source, to = i.operands[0].type, i.type
    if source.is_inexact != to.is_inexact:
        return "convert to float" if to.is_inexact else "convert from float"
    return "widen" if to.bits > source.bits else "narrow" if to.bits < source.bits else None


def features_of(i: Instruction) -> frozenset[str]:
    """With those of what it calls, other than a reducer or a comparator of one op."""
    reduces = OPS[i.opcode].family is Family.REDUCTION
    inner = (
        _features_within(c)
        for c in i.called()
        if not (reduces and len(c.instructions) <= len(c.parameters) + 1)
    )
    return frozenset(filter(None, [_feature(i)])).union(*inner)


@lru_cache(maxsize=256)  # many calls may lead to one computation
def _features_within(computation: Computation) -> frozenset[str]:
    return frozenset().union(*map(features_of, computation.instructions))


def _odd_types(module: Module) -> frozenset[str]:
    types = {leaf.type for i in module.all_instructions() for leaf in i.shape.leaves() if leaf.is_array}
    return frozenset(
        "complex" if t.is_complex else t.name if t.is_float else "sub-byte"
        for t in types
        if t.is_complex or (t.is_float and t.bits <= 8) or (t.is_integer and t.bits < 8)
    )


def _effect(culprit: Blame) -> frozenset[str]:
    if culprit.component != "llvm" or not culprit.after:
        return frozenset()
    if culprit.back_end:
        return frozenset(sign + name for name in culprit.needs for sign in "+-")
    promised = [_POISON + culprit.broken_promise.split()[2]] if culprit.broken_promise else []
    return operations.effect(culprit.before, culprit.after).union(promised)


def _overlap(a: frozenset[str], b: frozenset[str]) -> float:
    return len(a & b) / len(a | b) if a | b else 1.0


def _same_swap(*effects: frozenset[str]) -> bool:
    """One operation in place of another, whatever else the pass did to one of the programs."""
    a, b = (frozenset(name for name in effect if not name.startswith(_POISON)) for effect in effects)
    return (a <= b or b <= a or _overlap(a, b) > 0.6) and {name[0] for name in a & b} == {"+", "-"}


@dataclass(frozen=True)
class Cause:
    site: str  # the verdict and the pass; for a crash, also how it crashed
    essentials: frozenset[str]  # what the reduced case could not do without
    effect: frozenset[str]  # what LLVM's pass did, or the operations that its back end trips on
    types: frozenset[str] = frozenset()  # the odd ones that XLA's case needs, each with code of its own
    last: str = ""  # the op whose result is wrong

    @staticmethod
    def _site_of(result: Result, culprit: Blame) -> str:
        verdict = Verdict.WRONG if result.is_miscompile else result.verdict
        # Where XLA crashed is known from the crash. Several passes may share that code.
        placed = verdict is Verdict.CRASH and culprit.component == "xla" and " " in result.detail
        name = "" if placed or culprit.name.startswith("after-") else culprit.name
        # XLA's emitters share much code, and a switch between them often cures a case by luck.
        name = "emitter" if name == "fusion-emitter" else name
        where = [
            verdict.value,
            culprit.component,
            name,
            *[result.trial.settings.llvm.arch] * culprit.back_end,
        ]
        return " ".join([*where, crash_kind(result.detail)] if verdict is Verdict.CRASH else where)

    @staticmethod
    def of(result: Result, culprit: Blame) -> "Cause":
        module = result.trial.module
        return Cause(
            Cause._site_of(result, culprit),
            _features_within(module.entry),
            _effect(culprit),
            _odd_types(module) if culprit.component == "xla" else frozenset(),
            _feature(module.entry.root) or "",
        )

    @property
    def is_site_enough(self) -> bool:
        """An assertion, a stack frame or a pass that hangs tells one bug from another by itself.

        A bare signal does not, nor a check that only passes on another's failure.
        """
        return not self.site.startswith(Verdict.WRONG) and not re.search(r" SIG\w+$|:\d+ \S+:\d+$", self.site)

    @property
    def _in_llvm(self) -> bool:
        return self.site.split()[1] == "llvm"

    @property
    def _telling(self) -> frozenset[str]:
        if not self._in_llvm:
            names = self.essentials - _WEAK
            # Every elementwise op unpacks and packs such elements by the same code.
            return frozenset(
                "elementwise" if "sub-byte" in self.types and name in _ELEMENTWISE else name for name in names
            )
        in_back_end = self.site.endswith(ARCHS)
        ignored = _WEAK if in_back_end else _WEAK | _ADDRESSING
        return frozenset(_KIN.get(name, name) for name in self.essentials - ignored)

    def may_explain(self, unreduced: "Cause") -> bool:
        has_all = self.essentials <= unreduced.essentials and self.types <= unreduced.types
        return self.site == unreduced.site and (has_all or self.is_site_enough)

    def likeness(self, other: "Cause") -> float:
        """Zero for another cause."""
        if self.site != other.site or self.is_site_enough:
            return self.site == other.site
        shared, common = _overlap(self._telling, other._telling), self.effect & other.effect
        if _same_swap(self.effect, other.effect) or any(name.startswith(_POISON) for name in common):
            return 1 + _overlap(self.effect, other.effect) + shared
        if self.types == other.types and self.types - {"complex", "sub-byte"}:
            return 1 + shared  # every op converts a small float, so a fault in that shows in all of them
        unrelated = self.effect and other.effect and not common and not (shared == 1 and self._telling)
        # A reduction can stop with a few instructions that the bug does not need: those that make
        # LLVM vectorize, or that let a loop's count show.
        same_end = self._in_llvm and self.last == other.last and self.last in self.essentials - _WEAK
        least = 1 / 3 if same_end or "while" in self.essentials & other.essentials else 0.6
        return shared if shared >= least and self.types == other.types and (same_end or not unrelated) else 0

    def to_json(self) -> dict[str, Any]:
        return {
            name: value if isinstance(value, str) else sorted(value) for name, value in asdict(self).items()
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Cause":
        fields: dict[str, Any] = {k: v if isinstance(v, str) else frozenset(v) for k, v in data.items()}
        return Cause(**fields)


def closest(cause: Cause, known: Iterable[tuple[int, Cause]]) -> int | None:
    """The id of the known cause that this is, if any."""
    likeness, found = max(((cause.likeness(other), -number) for number, other in known), default=(0, 0))
    return -found if likeness else None
