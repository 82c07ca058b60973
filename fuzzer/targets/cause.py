"""When two failures have the same cause."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from compiler.hlo.ir import Computation, Instruction
from compiler.hlo.ops import OPS, Family
from fuzzer.targets.blame import Blame
from fuzzer.targets.result import Result, Verdict

# Present in nearly every program, whatever is wrong with it.
_HLO_PLUMBING = frozenset(
    ("parameter", "constant", "tuple", "get-tuple-element", "broadcast", "reshape", "copy", "call", "fusion")
)
# What the reducer puts where any op will do.
_STAND_INS = frozenset(("add", "negate"))
# Half of all reduced cases need these, so they tell few bugs apart.
WIDTH_CHANGES = frozenset(("widen", "narrow"))
POISON = "poison from "  # starts the effect of a pass that left a wrong flag


def crash_kind(detail: str) -> str:
    """What is left of a crash's description without the particulars of one program."""
    detail = detail.partition("\n")[0].rpartition("compiler. ")[2]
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
    """What `i` does, and what its computations do unless they are a reducer or comparator of one op."""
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


def _overlap(a: frozenset[str], b: frozenset[str]) -> float:
    return len(a & b) / len(a | b) if a | b else 1.0


def _same_swap(*effects: frozenset[str]) -> bool:
    """Whether both passes put the same operation in place of another, whatever else they did."""
    a, b = (frozenset(name for name in effect if not name.startswith(POISON)) for effect in effects)
    return (a <= b or b <= a or _overlap(a, b) > 0.6) and {name[0] for name in a & b} == {"+", "-"}


@dataclass(frozen=True)
class Cause:
    """The signature of a failure. The store keeps it as JSON."""

    site: str  # the verdict, the component and the pass; for a crash, also how it crashed
    essentials: frozenset[str]  # the ops that the reduced case could not do without
    effect: frozenset[str] = frozenset()  # the operations that the pass took away (-) and brought in (+)
    types: frozenset[str] = frozenset()  # the unusual element types that the case needs
    last: str = ""  # the op whose result is wrong

    @property
    def component(self) -> str:
        return self.site.split()[1]

    @property
    def is_site_enough(self) -> bool:
        """An assertion, a stack frame or a pass that hangs tells one bug from another by itself.

        A bare signal does not, nor a check that only passes on another's failure.
        """
        return not self.site.startswith(Verdict.WRONG) and not re.search(r" SIG\w+$|:\d+ \S+:\d+$", self.site)

    def may_explain(self, unreduced: "Cause") -> bool:
        has_all = self.essentials <= unreduced.essentials and self.types <= unreduced.types
        return self.site == unreduced.site and (has_all or self.is_site_enough)

    def to_json(self) -> dict[str, Any]:
        return {k: v if isinstance(v, str) else sorted(v) for k, v in vars(self).items()}

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Cause":
        fields: dict[str, Any] = {k: v if isinstance(v, str) else frozenset(v) for k, v in data.items()}
        return Cause(**fields)


class Grouping:
    """Signs failures and compares their signatures. A target overrides what it knows better."""

    def place(self, result: Result, culprit: Blame) -> str:
        """Where in the compiler the fault is."""
        return culprit.name

    def sign(self, result: Result, culprit: Blame) -> Cause:
        verdict, entry = Verdict.WRONG if result.is_miscompile else result.verdict, result.trial.module.entry
        site = f"{verdict} {culprit.component} {self.place(result, culprit)}"
        if verdict is Verdict.CRASH:
            site += f" {crash_kind(result.detail)}"
        return Cause(site, _features_within(entry), last=_feature(entry.root) or "")

    def distinctive_ops(self, cause: Cause) -> frozenset[str]:
        return cause.essentials - WIDTH_CHANGES

    def end_alike(self, a: Cause, b: Cause) -> bool:
        """Whether the op that gives the wrong result is a strong sign of one cause."""
        return False

    def likeness(self, a: Cause, b: Cause) -> float:
        """Zero for different causes."""
        if a.site != b.site or a.is_site_enough:
            return a.site == b.site
        shared, common = _overlap(self.distinctive_ops(a), self.distinctive_ops(b)), a.effect & b.effect
        if _same_swap(a.effect, b.effect) or any(name.startswith(POISON) for name in common):
            return 1 + _overlap(a.effect, b.effect) + shared
        if a.types == b.types and a.types - {"complex", "sub-byte"}:
            return 1 + shared  # every op converts a small float, so a fault in that shows in all of them
        same_ops, same_end = shared == 1 and self.distinctive_ops(a), self.end_alike(a, b)
        unrelated = a.effect and b.effect and not common and not same_ops and not same_end
        # A reduction can stop with a few instructions that the bug does not need: those that make
        # the compiler vectorize, or that let a loop's count show.
        least = 1 / 3 if same_end or "while" in a.essentials & b.essentials else 0.6
        return shared if shared >= least and a.types == b.types and not unrelated else 0
