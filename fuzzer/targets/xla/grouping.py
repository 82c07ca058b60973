"""What tells one bug in XLA from another."""

from compiler.hlo.ops import OPS, Family
from fuzzer.targets import features
from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import Grouping
from fuzzer.targets.features import Features
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.xla.dumps import PARTITIONER

_EMITTER, _WIDENING = "emitter", "float-normalization"
_BIT_COUNTS = frozenset(("popcnt", "count-leading-zeros"))  # these alone see how wide a type really is


class XlaGrouping(Grouping):
    def place(self, result: Result, culprit: Blame) -> str:
        # The emitters share much code, and a switch between them or in LLVM often cures a case by luck.
        # Whether damage to the heap is fatal also turns on which buffers are given back.
        is_luck = culprit.name == "donation" and result.verdict is Verdict.CRASH
        if is_luck or culprit.name in ("fusion-emitter", "llvm"):
            return _EMITTER
        return _WIDENING if culprit.name.startswith(_WIDENING) else culprit.name  # it runs once for each type

    def essentials(self, result: Result, place: str) -> Features:
        ops = super().essentials(result, place)
        if "while" in ops and "while" in place:  # its body only lets the number of iterations show
            return frozenset(["while"])
        if place == PARTITIONER:  # each op has its own handler, and the ops around it only carry shardings
            handled = frozenset(op for op in ops if not features.is_elementwise(op))
            moves = {op for op in handled if OPS[op].family is Family.MOVEMENT and op != "pad"}
            return handled - moves or handled or ops
        if place not in (_EMITTER, _WIDENING):
            return ops
        types = features.types_in(result.trial.module)
        if types - {features.COMPLEX, features.SUB_BYTE}:  # every op converts a small float by the same code
            return frozenset()
        if features.SUB_BYTE in types:  # and every elementwise op unpacks and packs these by the same code
            return frozenset(op for op in ops if op in _BIT_COUNTS or not features.is_elementwise(op))
        return ops
