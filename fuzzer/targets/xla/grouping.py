"""When two failures in XLA have the same cause."""

from dataclasses import replace

from compiler.hlo.ops import OPS, Family
from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import Cause, Grouping
from fuzzer.targets.result import Result, Verdict

_ELEMENTWISE = frozenset(name for name, op in OPS.items() if op.family is Family.ELEMENTWISE)


class XlaGrouping(Grouping):
    def place(self, result: Result, culprit: Blame) -> str:
        # Where XLA crashed is known from the crash. Several passes may share that code.
        is_located = result.verdict is Verdict.CRASH and not result.is_miscompile and " " in result.detail
        if is_located or culprit.name.startswith("after-"):
            return ""
        # The emitters share much code, and a switch between them often cures a case by luck.
        return "emitter" if culprit.name == "fusion-emitter" else culprit.name

    def sign(self, result: Result, culprit: Blame) -> Cause:
        """XLA has code of its own for complex numbers, for each small float, and for sub-byte integers."""
        shapes = (leaf for i in result.trial.module.all_instructions() for leaf in i.shape.leaves())
        unusual = frozenset(
            "complex" if t.is_complex else t.name if t.is_float else "sub-byte"
            for t in {shape.type for shape in shapes if shape.is_array}
            if t.is_complex or (t.is_float and t.bits <= 8) or (t.is_integer and t.bits < 8)
        )
        return replace(super().sign(result, culprit), types=unusual)

    def distinctive_ops(self, cause: Cause) -> frozenset[str]:
        """Every elementwise op unpacks and packs sub-byte elements by the same code."""
        alike = _ELEMENTWISE if "sub-byte" in cause.types else frozenset()
        return frozenset("elementwise" if name in alike else name for name in super().distinctive_ops(cause))
