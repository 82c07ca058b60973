"""Runs what XLA's HLO passes made of a program in our interpreter, in place of XLA's back end.

Generating code takes most of a compile, and a hunt for bugs in the partitioner has no need of it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from compiler.errors import UserError
from compiler.hlo.ir import Module
from compiler.hlo.parser import parse
from compiler.hlo.spmd import notation, partitioned
from compiler.hlo.verifier import require_runnable
from compiler.interpreter import Interpreter
from fuzzer.oracle.judge import expect
from fuzzer.targets.result import Verdict, judge
from fuzzer.targets.trial import Ending, Outcome, Trial
from fuzzer.targets.xla.freedoms import XLA

_REMARK = "XLA stopped after its HLO passes, and hlofuzz interpreted what they had made."
# A module's text and, if it is partitioned, the shardings of its arguments and of its results.
Optimized = tuple[str, Sequence[str], Sequence[str]]


def _on_one_device(original: Module, optimized: Optimized, devices: int) -> Module:
    text, given, returned = optimized
    module = parse(text)
    if not returned:
        return module
    # The module has lost this with the rest of its configuration.
    module = replace(module, annotations=(("num_partitions", str(devices)),))
    ins, outs = ([s for written in side for s in notation.read_hlo(written)] for side in (given, returned))
    return partitioned.assembled(module, original.argument_shapes, ins, original.result_shapes, outs)


def passing_outcome(trial: Trial, optimized: Optimized, devices: int) -> Outcome | None:
    """None unless the interpreter's results are right. Only XLA's own code may show a failure."""
    inputs, shapes = trial.inputs, trial.module.result_shapes
    try:
        module = _on_one_device(trial.module, optimized, devices)
        require_runnable(module)
        if not shapes or (module.argument_shapes, module.result_shapes[: len(shapes)]) != (
            trial.module.argument_shapes,
            shapes,
        ):
            return None
        expectation = expect(trial.module, inputs, XLA)
        with np.errstate(all="ignore"):
            arrays = Interpreter().run(module, inputs.arrays, inputs.count)
    except UserError:
        return None
    arrays = [np.broadcast_to(x, (inputs.count, *x.shape[1:])) for x in arrays]
    first, *others = (arrays[k : k + len(shapes)] for k in range(0, len(arrays), len(shapes)))
    outcome = Outcome(Ending.RAN, first, other_replicas=others, remarks=(_REMARK,))
    is_comparable = expectation.inputs.count == inputs.count
    return outcome if is_comparable and judge(trial, expectation, outcome).verdict is Verdict.AGREE else None
