"""When two failures in LLVM have the same cause."""

from dataclasses import replace

from compiler.toolchain.archs import ARCHS
from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import POISON, WIDTH_CHANGES, Cause, Grouping
from fuzzer.targets.llvm import operations
from fuzzer.targets.result import Result

_ADDRESSING = frozenset(("concatenate", "slice"))  # to the optimizer, these are only other addresses
# Ops that LLVM sees as much the same.
_SIMILAR = {
    **dict.fromkeys(("dot", "convolution", "reduce-window"), "reduce"),
    **dict.fromkeys(("minimum", "clamp"), "maximum"),
    "remainder": "divide",
}


def _effect(culprit: Blame) -> frozenset[str]:
    if not culprit.after:
        return frozenset()
    if culprit.back_end:
        return frozenset(sign + name for name in culprit.needs for sign in "+-")
    promised = [POISON + culprit.broken_promise.split()[2]] if culprit.broken_promise else []
    return operations.effect(culprit.before, culprit.after).union(promised)


class LlvmGrouping(Grouping):
    def place(self, result: Result, culprit: Blame) -> str:
        return f"{culprit.name} {result.trial.settings.arch}" if culprit.back_end else culprit.name

    def sign(self, result: Result, culprit: Blame) -> Cause:
        return replace(super().sign(result, culprit), effect=_effect(culprit))

    def distinctive_ops(self, cause: Cause) -> frozenset[str]:
        ignored = frozenset() if cause.site.endswith(tuple(ARCHS)) else _ADDRESSING
        return frozenset(_SIMILAR.get(name, name) for name in super().distinctive_ops(cause) - ignored)

    def end_alike(self, a: Cause, b: Cause) -> bool:
        return a.last == b.last and a.last in a.essentials - WIDTH_CHANGES
