"""One jaxlib in a sandbox: what it takes, and how a trial is compiled and run on it."""

import sys
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from compiler.errors import UnsupportedError, UserError
from compiler.hlo import builder as b
from compiler.hlo.cost import operations
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS
from compiler.hlo.printer import print_module
from compiler.hlo.shape import Shape
from compiler.hlo.types import F32, PRED, TYPES, Array
from compiler.hlo.verifier import require_runnable
from fuzzer.case.inputs import Inputs
from fuzzer.generate.policy import Scope
from fuzzer.targets.sandbox.client import Reply, Sandbox
from fuzzer.targets.settings import Values
from fuzzer.targets.trial import Ending, Outcome, Trial, died
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.profile import PROFILE
from fuzzer.targets.xla.request import INTERNAL_OPS, buffers, texts, wanted_options
from fuzzer.targets.xla.settings import XlaSettings

DRIVER = Path(__file__).with_name("driver.py")
INSTALL = "install jax there with `pip install jax`; for this environment, the `xla` extra does that"
_MEMORY = 12 << 30  # XLA reserves far more than it touches
_LOG_PASSES = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "hlo_pass_pipeline=1"}  # read as XLA loads
_OLDEST = (0, 4, 30)
_NEWER_OPS = ("erf", "tan", "sinh", "cosh", "asin", "acos", "asinh", "acosh", "atanh")


def _probe_module(shape: Shape, opcode: str) -> Module:
    def body(x: Instruction) -> Instruction:
        return b.convert(b.make(opcode, *[x] * (OPS[opcode].arity or 1)), F32)

    return Module("probe", b.computation("main", [shape], body))


class XlaRunner:
    def __init__(self, python: str = sys.executable) -> None:
        self.sandbox = Sandbox(str(DRIVER), (), _MEMORY, python)
        self.logging_sandbox = Sandbox(str(DRIVER), (), _MEMORY, python, _LOG_PASSES)
        self.takes = lru_cache(maxsize=None)(self._probe_option)

    @cached_property
    def _description(self) -> tuple[str, bool]:
        try:
            version, replaces = self.sandbox.call((), "describe").value
        except UserError as error:
            raise UserError(f"{error}; {INSTALL}") from None
        if tuple(int(part) for part in version.split(".")[:3] if part.isdigit()) < _OLDEST:
            raise UserError(f"jaxlib {version} is too old; {INSTALL}")
        return version, replaces

    @property
    def version(self) -> str:
        return self._description[0]

    def _compiles(self, module: Module, overrides: Values | None = None, flags: tuple[str, ...] = ()) -> bool:
        zeros = [np.zeros(shape.dims, shape.type.dtype) for shape in module.argument_shapes]
        return not self.sandbox.call(
            flags, "run", print_module(module), dict(overrides or {}), [buffers(zeros)]
        ).failed

    def _probe_option(self, name: str, value: Any) -> bool:
        module = _probe_module(Shape(F32), "negate")
        return (
            self._compiles(module, flags=(f"{name}={value}",))
            if name[0] == "-"
            else self._compiles(module, {name: value})
        )

    @cached_property
    def scope(self) -> Scope:
        unusual = [t for t in TYPES.values() if t.bits <= 8 and t is not PRED and t.name not in ("s8", "u8")]
        types = {t.name for t in unusual if not self._compiles(_probe_module(Shape(t, (4,)), "add"))}
        ops = {op for op in _NEWER_OPS if not self._compiles(_probe_module(Shape(F32, (4,)), op))}
        step = b.computation("step", [Shape(F32)] * 2, lambda x, carry: b.make("tuple", x, carry))
        scan: Computation = b.computation(
            "main",
            [Shape(F32, (2,)), Shape(F32)],
            lambda *p: b.make("scan", *p, dimensions=(0,), num_carries=1, to_apply=step),
        )
        ops |= set() if self._compiles(Module("probe", scan)) else {"scan"}
        return Scope(PROFILE, XLA, frozenset(types), frozenset((*ops, *INTERNAL_OPS)))

    def options(self, settings: XlaSettings) -> tuple[tuple[str, ...], dict[str, Any]]:
        """What goes in XLA_FLAGS, and what is given with the compile, as far as this release takes them."""
        flags, required, optional = wanted_options(settings)
        taken = {name: value for name, value in optional.items() if self.takes(name, value)}
        return tuple(flag for flag in flags if self.takes(*flag.split("=", 1))), required | taken

    def request(
        self,
        trial: Trial[XlaSettings],
        fresh: bool = False,
        patience: float = 1,
        extra: Values | None = None,
        logged: bool = False,
    ) -> Reply:
        """If `logged`, the reply's log names each HLO pass as it starts."""
        module, (flags, overrides) = trial.module, self.options(trial.settings)
        require_runnable(module)
        text, optimized = texts(module, trial.settings, can_replace=self._description[1])
        rows = [buffers(trial.inputs.row(k)) for k in range(trial.inputs.count)]
        size, work = sum(i.shape.bytes for i in module.all_instructions()), operations(module)
        seconds = (
            patience * (6 + 0.02 * module.instruction_count + work * 3e-6),  # XLA may fold it all, slowly
            patience * (3 + (size * 1e-6 + work * 5e-8) * len(rows)),
        )
        arguments = text, {**overrides, **(extra or {})}, rows, seconds, optimized
        sandbox = self.logging_sandbox if logged else self.sandbox
        return sandbox.call(flags, "run", *arguments, seconds=sum(seconds), fresh=fresh)

    def run(self, trial: Trial[XlaSettings], fresh: bool = False, patience: float = 1) -> Outcome:
        try:
            reply = self.request(trial, fresh, patience)
        except UnsupportedError as error:
            return Outcome(Ending.REFUSED, detail=str(error))
        if reply.error:
            return Outcome(
                Ending.REFUSED, detail=f"XLA refused: {reply.message.strip().partition(chr(10))[0][:300]}"
            )
        return died(reply) if reply.failed else _results(trial.module, trial.inputs, reply.value)


def _results(module: Module, inputs: Inputs, rows: Sequence[Sequence[bytes]]) -> Outcome:
    shapes = module.result_shapes
    if any([len(part) for part in row] != [shape.bytes for shape in shapes] for row in rows):
        return Outcome(Ending.CRASHED, detail="the results do not have the program's shapes", phase="run")
    results = []
    for shape, parts in zip(shapes, zip(*rows, strict=True), strict=True):
        raw: Array = np.frombuffer(b"".join(parts), np.uint8)
        raw = raw != 0 if shape.type is PRED else raw & (1 << min(shape.type.bits, 8)) - 1
        results.append(raw.view(shape.type.dtype).reshape(inputs.count, *shape.dims))
    return Outcome(Ending.RAN, results)
