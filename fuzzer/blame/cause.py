"""When two failures have the same cause."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from compiler.hlo.ir import Instruction, Module
from compiler.hlo.ops import OPS, Family
from fuzzer.blame.culprit import Blame
from fuzzer.check import Result, Verdict

# Present in nearly every program, whatever is wrong with it.
_HLO_PLUMBING = frozenset(
    ("parameter", "constant", "tuple", "get-tuple-element", "broadcast", "reshape", "copy", "call", "fusion")
)
# What the reducer puts where any op will do.
_STAND_INS = frozenset(("add", "negate"))
_IR_PLUMBING = frozenset(
    "load store getelementptr phi br ret insertelement extractelement shufflevector alloca freeze call "
    "bitcast "
    "memcpy memset assume vscale stepvector".split()
)
_FLAGGED = re.compile(r"= (\w+) (?:nuw|nsw|exact|disjoint|nneg|samesign) ")
_OPERATION = re.compile(
    r"(?m)^ +(?:%\S+ = )?(?:tail )?(?:call [^@\n]*@(?:llvm\.)?((?:[a-z_]+\.?)+?)(?=\.(?:nx)?[vifp]\d|"
    r"\()|([a-z]+))(.*)"
)


def crash_kind(detail: str) -> str:
    """What is left of a crash's description without the particulars of one program."""
    detail = detail.rpartition("compiler. ")[2]
    if frames := re.match(r"SIG\w+ in \S+(?: < \S+)?", detail):
        return frames[0]
    if re.match(r"\S+:\d+\]", detail):  # a failed check in XLA, which may quote another
        return " ".join(re.findall(r"[\w.]+:\d+", detail)[:2])
    return re.sub(r"0x[0-9a-f]+|\d+|(?<=Cannot select).*", "", detail)[:160]


def _feature(i: Instruction) -> str | None:
    if i.opcode in _HLO_PLUMBING or i.opcode in _STAND_INS:
        return None
    if i.opcode != "convert":
        return i.opcode
    source, to = i.operands[0].type, i.type
    if source.is_inexact != to.is_inexact:
        return "convert to float" if to.is_inexact else "convert from float"
    return "widen" if to.bits > source.bits else "narrow" if to.bits < source.bits else None


def features_of(i: Instruction) -> frozenset[str]:
    """With those of what it calls, other than a reducer of one op."""
    reduces = OPS[i.opcode].family is Family.REDUCTION
    inner = (x for c in i.called() if not (reduces and len(c.instructions) <= 3) for x in c.instructions)
    return frozenset(filter(None, [_feature(i)])).union(*map(features_of, inner))


def features(module: Module) -> frozenset[str]:
    return frozenset().union(*map(features_of, module.entry.instructions))


def _operations(ir: str) -> frozenset[str]:
    """Whether scalar or vector. Arithmetic on 64-bit scalars is mostly on indices, and is left out."""
    found = set()
    for callee, opcode, rest in _OPERATION.findall(ir):
        name = re.sub(r"^(?:vector\.reduce\.|vp\.|experimental\.)", "", callee) or opcode
        if not (name in ("add", "icmp", "or", "shl", "mul", "sub") and re.match(r"[a-z ]* i64 ", rest)):
            found.add(name)
    return frozenset(found - _IR_PLUMBING)


def _overlap(a: frozenset[str], b: frozenset[str]) -> float:
    return len(a & b) / len(a | b) if a | b else 1.0


@dataclass(frozen=True)
class Cause:
    site: str  # the verdict and the pass; for a crash, also how it crashed
    essentials: frozenset[str]  # what the reduced case could not do without
    effect: frozenset[str]  # operations that the guilty pass removed altogether, or brought in

    @staticmethod
    def site_of(result: Result, culprit: Blame) -> str:
        # Where XLA crashed is known from the crash. Its pass is only inferred, and varies by program.
        placed = result.verdict is Verdict.CRASH and culprit.component == "xla" and " " in result.detail
        name = "" if placed or culprit.name.startswith("after-") else culprit.name
        where = [
            result.verdict.value,
            culprit.component,
            name,
            *[result.job.settings.llvm.arch] * culprit.back_end,
        ]
        return " ".join([*where, crash_kind(result.detail)] if result.verdict is Verdict.CRASH else where)

    @staticmethod
    def of(result: Result, culprit: Blame) -> "Cause":
        effect: set[str] = set()
        if culprit.component == "llvm" and culprit.after and not culprit.back_end:
            before, after = _operations(culprit.before), _operations(culprit.after)
            effect = {f"-{name}" for name in before - after} | {f"+{name}" for name in after - before}
        if promise := _FLAGGED.search(culprit.broken_promise):
            effect = {f"-sound {promise[1]}"}
        return Cause(Cause.site_of(result, culprit), features(result.job.module), frozenset(effect))

    @property
    def is_site_enough(self) -> bool:
        """An assertion, a stack frame or a pass that hangs tells one bug from another by itself."""
        return not self.site.startswith(Verdict.WRONG) and not re.search(r" SIG\w+$", self.site)

    def likeness(self, other: "Cause") -> float:
        """Zero for another cause."""
        if self.site != other.site:
            return 0
        if self.is_site_enough:
            return 1
        same_effect, shared = _overlap(self.effect, other.effect), _overlap(self.essentials, other.essentials)
        if self.effect and other.effect:
            if same_effect == 0 and shared < 1:
                return 0
            if same_effect >= 0.5 and any(name[0] == "-" for name in self.effect & other.effect):
                return same_effect + shared
        # A reduction can stop with an instruction or two that the bug does not need.
        nested = bool(shared) and (self.essentials <= other.essentials or other.essentials <= self.essentials)
        return shared if shared >= 0.5 or (nested and len(self.essentials ^ other.essentials) <= 2) else 0

    def to_json(self) -> dict[str, Any]:
        return {
            name: value if isinstance(value, str) else sorted(value) for name, value in asdict(self).items()
        }

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Cause":
        return Cause(data["site"], frozenset(data["essentials"]), frozenset(data["effect"]))


def closest(cause: Cause, known: Iterable[tuple[int, Cause]]) -> int | None:
    """The id of the known cause that this is, if any."""
    likeness, found = max(((cause.likeness(other), -number) for number, other in known), default=(0, 0))
    return -found if likeness else None
