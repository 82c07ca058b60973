"""What tells one bug in XLA from another."""

from compiler.hlo.ir import Module
from compiler.hlo.ops import OPS, Family
from fuzzer.targets import features
from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import Grouping
from fuzzer.targets.features import Features
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.xla.dumps import PARTITIONER

_EMITTER, _WIDENING, _PADDER = "emitter", "float-normalization", "dynamic_padder"
_WINDOWED = frozenset(("reduce-window", "convolution", "select-and-scatter"))
# The elementwise ops that have code of their own for sub-byte integers.
_WIDTH_AWARE = frozenset(("popcnt", "count-leading-zeros", "mulhi", "bitcast-convert", "convert from float"))


def _last_handled(module: Module, ops: Features) -> Features:
    """The partitioner has a handler for each op, and the ops around the faulty one only carry shardings."""
    handled = frozenset(op for op in ops if not features.is_elementwise(op))
    moves = {op for op in handled if OPS[op].family is Family.MOVEMENT and op != "pad"}
    found = (features.features_of(i) & (handled - moves or handled) for i in reversed(module.entry.live))
    return next(filter(None, found), frozenset())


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
        if place == _PADDER:  # it infers each op's sizes by itself; the rest only make or show a dynamic one
            ops -= {"get-dimension-size", "set-dimension-size"}
            return ops & _WINDOWED or ops
        if place == PARTITIONER:
            return _last_handled(result.trial.module, ops) or ops
        if place not in (_EMITTER, _WIDENING):
            return ops
        types = features.types_in(result.trial.module)
        if types - {features.COMPLEX, features.SUB_BYTE}:  # every op converts a small float by the same code
            return frozenset()
        if features.SUB_BYTE in types:  # and most elementwise ops unpack and pack these by the same code
            return frozenset(op for op in ops if op in _WIDTH_AWARE or not features.is_elementwise(op))
        return ops

    def traits(self, result: Result) -> Features:
        annotations = (text for i in result.trial.module.all_instructions() for _, text in i.annotations)
        is_shuffled = any("device_ids=" in text for text in annotations)
        return super().traits(result) | ({"shuffled devices"} if is_shuffled else set())

    def switches(self, result: Result) -> Features:
        settings = result.trial.settings
        return frozenset(filter(None, [*settings.xla_modes, settings.max_isa]))

    def trigger(self, result: Result, culprit: Blame, essentials: Features, types: Features) -> Features:
        if culprit.name == PARTITIONER:  # each such use of an op has its own branch of the op's handler
            return essentials | self.traits(result)
        if culprit.name == "algsimp":  # a rewrite matches ops; a small type only makes a value wrap sooner
            types -= {features.SUB_BYTE}
        return super().trigger(result, culprit, essentials, types)
