"""Reduction, blame and grouping: python -m benchmarks.reduction [SECTION...]"""

import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from random import Random

from benchmarks.measure import database, hunt, sections
from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.rewrite import inline
from compiler.hlo.types import PRED
from fuzzer.case.case import Case, from_file, load_case
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import check, one_input, stored_trial
from fuzzer.check.search import search
from fuzzer.generate.inputs import choose_inputs
from fuzzer.store.store import Store, diagnosis_of
from fuzzer.targets.registry import open_target
from fuzzer.triage.catalogue import case_path
from fuzzer.triage.diagnose import Effort, diagnose
from fuzzer.triage.failure import TargetConfig

_LLVM = {
    "unsigned_convert_narrowed": ("llvm", {}),
    "gather_modular_index": ("llvm:19", {}),
    "alternating_lanes": ("llvm:19", {}),
    "sve_widening_sum": ("llvm", {"arch": "aarch64"}),
}
_XLA = """
    crop_into_window emitter_trunc_and_segfault fold_clz_negative fold_int_conv_saturates max_of_clamp
    nan_abs_ge_zero nested_dynamic_slice unit_window_negative_pad unsigned_const_index
    while_trip_count_empty ynn_dot_splat_reduce_garbage ynn_dot_square_reduce
""".split()
_PLANTED = "sign-extend+saturating-add+zero-extend+reduce-xor+back-end-subtract"


def padded(case: Case, count: int, rng: Random) -> Case:
    """With `count` more instructions that feed the output: some before the arguments, the rest after the
    result, mixing in a new argument."""
    entry = case.module.entry
    before = rng.randrange(count // 2) // 2 * 2 if entry.parameters else 0
    arguments: list[Instruction] = list(entry.parameters)
    for _ in range(before // 2):
        k = rng.randrange(len(arguments))
        opcode = rng.choice(("negate", "not") if arguments[k].type.is_integer else ("negate",))
        arguments[k] = b.make(opcode, b.make(opcode, arguments[k]))
    x = inline(entry, arguments)
    if rng.random() < 0.5:  # some bugs need their result stored, not worked on in the same loop
        x = b.make("opt-barrier", x)
    extra = side = b.parameter(len(arguments), x.shape)
    keeps = (
        ("xor",)
        if x.type is PRED
        else ("add", "subtract", "xor")
        if x.type.is_integer
        else ("add", "subtract")
    )
    for _ in range((count - before) // 2):
        side = b.make(rng.choice(("maximum", "minimum", *keeps)), side, extra)
        x = b.make(rng.choice(keeps), x, side)
    module = Module(case.module.name, Computation.of("main", x, [*entry.parameters, extra]))
    inputs = Inputs([*one_input(case).arrays, choose_inputs(module, most=1).arrays[-1]], 1)
    return replace(case, module=module, inputs=inputs)


def _reduce(path: Path, spec: str, pins: dict[str, str], count: int) -> float | None:
    """The CPU seconds taken, or None if no padding left the bug firing."""
    target, case = open_target(spec), load_case(path)
    for attempt in range(8):
        larger = padded(case, count, Random(attempt))
        start = time.process_time() + target.cpu_seconds
        result = search(target, larger, pins).worst
        if result.verdict.is_failure:
            d = diagnose(TargetConfig(target.spec, pins), result, None, Effort())
            seconds = time.process_time() + target.cpu_seconds - start
            sizes = larger.module.instruction_count, d.instructions, case.module.instruction_count
            print(
                "{}: {} to {} (file: {})".format(path.stem, *sizes),
                d.culprit.name,
                f"{d.tests} tests {seconds:.1f} s",
                flush=True,
            )
            return seconds
    print(f"{path.stem}: does not fail once padded", flush=True)
    return None


def _median(times: list[float | None]) -> None:
    print(f"median: {statistics.median(seconds for seconds in times if seconds):.1f} CPU s")


def llvm() -> None:
    _median([_reduce(case_path(name), *where, 100) for name, where in _LLVM.items()])


def xla() -> None:
    _median([_reduce(case_path(name), "xla", {}, 100) for name in _XLA])


def large() -> None:
    _reduce(case_path("max_of_clamp"), "xla", {}, 2000)


def grouping() -> None:
    """Five planted faults at once. Afterwards, each finding is run with each fault alone."""
    with tempfile.TemporaryDirectory() as folder:
        options = f"--target=planted:{_PLANTED}", "--baseline=llvm", "--programs=1600", "--seed=1", "-j1"
        for row in hunt(*options, folder=Path(folder))["findings"]:
            case = from_file(diagnosis_of(Store(database(Path(folder))).finding(row["id"])).case)
            targets = [open_target(f"planted:{name}") for name in _PLANTED.split("+")]
            shown = [t.spec for t in targets if check(t, stored_trial(t, case)).verdict.is_failure]
            print(*(f"{key}={row[key]}" for key in ("id", "verdict", "pass", "instructions", "hits")), *shown)


if __name__ == "__main__":
    sections(__doc__, llvm, xla, large, grouping)
