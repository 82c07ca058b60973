"""The signature of a failure. Two failures have one cause if their signatures have one identity."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, fields
from typing import Any

from fuzzer.targets import features
from fuzzer.targets.blame import Blame
from fuzzer.targets.features import Features
from fuzzer.targets.result import Result, Verdict

_FAILED_CHECK = re.compile(r"(\S+?):\d+\] (.*)")
_PARTICULARS = re.compile(r"[:,]? ?(?:%|\(?[a-z]+\d*=?\[|\{|\([^()]* vs\. |\(\(null\)).*")
# These say that something went wrong elsewhere, or come from code that all passes use.
_UNLOCATED = re.compile(
    r"^(?:SIG\w+|exit status.*)$|^uncaught C\+\+| is OK \(|^\S+\.h\]|^(?:hlo_instruction|shape|literal)\S*\]"
    r"|argument of incompatible type|used on a null pointer"
)
_VERIFIER = "invalid "  # starts the description of a crash in which a pass left malformed IR


def crash_kind(detail: str) -> str:
    """What is left of a crash's description without the particulars of one program."""
    detail = detail.partition("\n")[0].rpartition("compiler. ")[2]
    if thrown := re.match(r"(SIG\w+ in [^\s,]+).*(, after throwing .*)", detail):
        return thrown[1] + thrown[2]  # whoever called the function that threw it
    if frames := re.match(r"SIG\w+ in [^\s,]+(?: < [^\s,]+)*", detail):
        return frames[0]
    if _FAILED_CHECK.match(detail):  # it may quote another
        return " ".join(re.findall(r"[\w.]+:\d+", detail)[:2])
    detail = re.sub(r"(?<=Cannot select): (?:\w+: [^=]*= ([\w:]+))?.*", r" \1", detail)
    return re.sub(r"0x[0-9a-f]+|\d+", "", detail)[:160].rstrip()


def crash_site(detail: str) -> str:
    """The same, without the line numbers and addresses that change from one build to the next."""
    if check := _FAILED_CHECK.match(detail):
        message = re.sub(r"\(\S*?([\w.]+):\d+\)", r"(\1)", _PARTICULARS.sub("", check[2]))
        if not message.startswith(("Check failed", "RET_CHECK")):  # prose, which ends in its particulars
            message = " ".join(message.split()[:4])
        return f"{check[1]}] {re.sub(r'[0-9]+', '', message)}"[:240].rstrip()
    kind = crash_kind(re.sub(r"(?<=executed at )\S*/| : <MCInst.*", "", detail))
    named = re.sub(r"\S+\+0x[0-9a-f]+ < | < \S+\+0x[0-9a-f]+", "", kind)
    return kind if "+0x" in named else named


@dataclass(frozen=True)
class Cause:
    """The store keeps it as JSON."""

    verdict: Verdict  # code that crashes counts as a wrong result
    component: str
    place: str = ""  # the pass; empty if the crash itself says where it is
    crash: str = ""  # the assertion, or the top of the stack
    trigger: Features = frozenset()  # what tells this bug from another at the same site
    # The rest describes the reduced case, and does not tell causes apart.
    essentials: Features = frozenset()  # the ops that the bug needs
    types: Features = frozenset()  # and the unusual element types
    traits: Features = frozenset()  # rare uses of those ops, such as negative padding
    switches: Features = frozenset()  # the compiler's modes without which the case passes
    incidentals: Features = frozenset()  # the case's other ops
    has_floats: bool = False
    is_site_enough: bool = False  # so an unreduced failure can be matched without an experiment
    known: str = ""  # the bug's name in the catalogue

    @property
    def site(self) -> str:
        return " ".join(filter(None, [self.verdict, self.component, self.place, self.crash]))

    @property
    def key(self) -> tuple[str, Features]:
        return self.site, self.trigger

    @property
    def identity(self) -> Hashable:
        """The catalogue knows when several keys are one bug, and when one key is several."""
        return self.known or self.key

    @property
    def all_features(self) -> Features:
        return self.essentials | self.types | self.traits | self.switches | self.incidentals

    def distance(self, other: "Cause") -> int:
        """In how many features their cases differ."""
        return len(self.all_features ^ other.all_features) + (self.has_floats != other.has_floats)

    def describe(self, symptom: str) -> str:
        """A phrase for a title. The symptom has the numbers that the signature of a crash leaves out."""
        needs = ", ".join(
            sorted(
                self.trigger - self.types - self.traits - self.switches or self.essentials or self.incidentals
            )
        )
        types = self.types and f"on {' and '.join(sorted(self.types))} types"
        extras = sorted(self.traits | self.switches)
        traits = extras and f"with {' and '.join(extras)}"
        crash = self.crash and re.sub(r"0x[0-9a-f]{6,}:? ?", "", re.split(r" < \w+::|\n", symptom)[0]).strip()
        crash = f"{crash[:100]}..." if len(crash) > 100 else crash
        return "; ".join(filter(None, [crash, " ".join(part for part in (needs, types, traits) if part)]))

    def to_json(self) -> dict[str, Any]:
        return {k: sorted(v) if isinstance(v, frozenset) else v for k, v in vars(self).items() if v}

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Cause":
        given: dict[str, Any] = {each.name: data[each.name] for each in fields(Cause) if each.name in data}
        given |= {name: frozenset(value) for name, value in given.items() if isinstance(value, list)}
        given["verdict"] = Verdict(data["verdict"])
        return Cause(**given)


class Grouping:
    """Signs failures. It suits a compiler of whole-array ops; a target overrides what it knows better."""

    def place(self, result: Result, culprit: Blame) -> str:
        """Where in the compiler the fault is."""
        return culprit.name

    def is_crash_enough(self) -> bool:
        """Whether a crash that names its place is the same bug from whichever pass it is reached."""
        return True

    def essentials(self, result: Result, place: str) -> Features:
        """Those of a reduced case's ops that the bug needs, without those that only let it show."""
        return features.data_features(result.trial.module) - features.WIDTH_CHANGES

    def traits(self, result: Result) -> Features:
        return features.traits_in(result.trial.module)

    def switches(self, result: Result) -> Features:
        return frozenset()

    def trigger(self, result: Result, culprit: Blame, essentials: Features, types: Features) -> Features:
        if all(map(features.is_elementwise, essentials)):
            return essentials | types
        return essentials | types - {features.COMPLEX}  # the reducer cannot always make those real

    def may_reduce_to(self, unreduced: Cause, cause: Cause) -> bool:
        """Whether an unreduced failure at the site of a cause has all that this cause needs."""
        needs = cause.trigger if cause.is_site_enough else cause.all_features - cause.incidentals
        return needs <= unreduced.all_features

    def sign(self, result: Result, culprit: Blame) -> Cause:
        """Where code dies after damaging memory says nothing, so it is signed by its ops, as wrong code."""
        verdict, module = Verdict.WRONG if result.is_miscompile else result.verdict, result.trial.module
        crash = crash_site(result.detail) if verdict is Verdict.CRASH else ""
        is_located = bool(crash) and not _UNLOCATED.search(crash)
        place = "" if is_located and self.is_crash_enough() else self.place(result, culprit)
        is_site_enough = is_located or verdict is Verdict.TIMEOUT
        essentials, types = self.essentials(result, place), features.types_in(module)
        if is_site_enough:  # a verifier says what is malformed, and the case says which rewrite made it
            trigger = (types or essentials) if crash.startswith(_VERIFIER) else frozenset()
        else:
            trigger = self.trigger(result, culprit, essentials, types)
        return Cause(
            verdict,
            culprit.component,
            place,
            crash,
            trigger,
            essentials,
            types,
            self.traits(result),
            self.switches(result),
            features.features_within(module.entry) - essentials,
            features.has_floats(module),
            is_site_enough,
        )
