"""What tells one bug in IREE from another."""

from fuzzer.targets import features
from fuzzer.targets.blame import Blame
from fuzzer.targets.cause import Grouping
from fuzzer.targets.features import Features
from fuzzer.targets.iree.replay import IMPORT
from fuzzer.targets.iree.settings import VMVX
from fuzzer.targets.result import Result

_UNSIGNED = "unsigned integers"


class IreeGrouping(Grouping):
    def essentials(self, result: Result, place: str) -> Features:
        """The import converts an add in one place, whatever op holds it."""
        ops = super().essentials(result, place)
        return frozenset([features.PRED_SUM]) if features.PRED_SUM in ops and place == IMPORT else ops

    def traits(self, result: Result) -> Features:
        """MLIR's integers have no sign, so each op's conversion has to mind unsigned ones by itself."""
        instructions = result.trial.module.all_instructions()
        is_unsigned = any(
            i.shape.is_array and i.type.is_integer and not i.type.is_signed for i in instructions
        )
        return super().traits(result) | ({_UNSIGNED} if is_unsigned else set())

    def switches(self, result: Result) -> Features:
        settings = result.trial.settings
        return frozenset(settings.iree_switches) | {settings.backend} & {VMVX}

    def trigger(self, result: Result, culprit: Blame, essentials: Features, types: Features) -> Features:
        """A reduction keeps the back end, or an unsigned type, only if the bug needs it."""
        needed = (self.switches(result) | self.traits(result)) & {VMVX, _UNSIGNED}
        return super().trigger(result, culprit, essentials, types) | needed
