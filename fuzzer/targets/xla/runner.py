"""One jaxlib in a sandbox: what it takes, and how a trial is compiled and run on it."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from compiler.errors import InvalidHloError, UnsupportedError, UserError
from compiler.hlo import builder as b
from compiler.hlo import releases
from compiler.hlo.cost import operations
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS
from compiler.hlo.ops.spmd import target_of
from compiler.hlo.printer import print_module
from compiler.hlo.shape import Shape
from compiler.hlo.spmd.devices import device_count
from compiler.hlo.types import F32, PRED, TYPES
from compiler.hlo.verifier import require_runnable
from fuzzer.generate.policy import Scope
from fuzzer.targets.other_python import buffers, results_from_bytes
from fuzzer.targets.sandbox.client import Reply, Sandbox
from fuzzer.targets.settings import Values
from fuzzer.targets.trial import Ending, Outcome, Trial, died
from fuzzer.targets.xla import importable, screening
from fuzzer.targets.xla.errors import outcome_of_exception
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.partitioners import PROPAGATION_PASSES
from fuzzer.targets.xla.profile import PROFILE, is_unimplemented
from fuzzer.targets.xla.request import (
    CONTROL_DEPENDENCIES,
    Release,
    Request,
    features_needed,
    request_for,
    wanted_options,
)
from fuzzer.targets.xla.settings import XlaSettings

_SERVER = Path(__file__).with_name("server.py")
INSTALL = "install jax there with `pip install jax`; for this environment, the `xla` extra does that"
_MEMORY = 12 << 30  # XLA reserves far more than it touches
_LOG_PASSES = {"TF_CPP_MIN_LOG_LEVEL": "0", "TF_CPP_VMODULE": "hlo_pass_pipeline=1"}  # read as XLA loads
_OLDEST = (0, 4, 30)
_NEWER_OPS = ("erf", "tan", "sinh", "cosh", "asin", "acos", "asinh", "acosh", "atanh")
_SPELT_OUT_OPS = "fma exp2 log2 mulhi weak-compare shuffle dot-general ragged-dot scaled-dot".split()
_NOT_ON_A_CPU = ("async-start", "copy-start")


def _probe_module(shape: Shape, opcode: str) -> Module:
    def body(x: Instruction) -> Instruction:
        return b.convert(b.make(opcode, *[x] * (OPS[opcode].arity or 1)), F32)

    return Module("probe", b.computation("main", [shape], body))


def passes_started(log: str) -> list[str]:
    """From the log of the logging sandbox."""
    return [name.strip() for name in re.findall(r"(?m)\] +HLO pass (.+)$", log)]


def is_target_s_own(i: Instruction) -> bool:
    """XLA may know a custom call that we do not. But a callback needs the process that lowered it."""
    return i.opcode == "custom-call" and "callback" not in target_of(i)


class XlaRunner:
    def __init__(self, python: str = sys.executable, platform: str = "cpu") -> None:
        self.sandbox = Sandbox(str(_SERVER), (platform,), _MEMORY, python)
        self.logging_sandbox = Sandbox(str(_SERVER), (platform,), _MEMORY, python, _LOG_PASSES)
        self.takes = lru_cache(maxsize=None)(self._probe_option)
        self._has = lru_cache(maxsize=None)(self._probe_feature)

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
        program = {"text": print_module(module), "options": dict(overrides or {})}
        return not self.sandbox.call(flags, "run", program, [buffers(zeros)]).failed

    def _probe_feature(self, feature: str) -> bool:
        if feature != CONTROL_DEPENDENCIES:
            return self._compiles(releases.probe(feature))
        x = b.parameter(0, Shape(F32))
        first, second = b.make("negate", x), b.make("abs", x)
        ordering = importable.control_dependency(first, second)
        return self._compiles(Module("probe", Computation.of("main", b.pack([first, second]), [ordering])))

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
        # There is no point in hunting an op that would only be spelt out.
        ops |= {feature for feature in _SPELT_OUT_OPS if not self._has(feature)}
        ops |= {*importable.INTERNAL_OPS, *_NOT_ON_A_CPU}
        return Scope(PROFILE, XLA, frozenset(types), frozenset(ops), refuses=is_unimplemented)

    def options(self, settings: XlaSettings) -> tuple[tuple[str, ...], dict[str, Any]]:
        """What goes in XLA_FLAGS, and what is given with the compile, as far as this release takes them."""
        flags, required, optional = wanted_options(settings)
        taken = {name: value for name, value in optional.items() if self.takes(name, value)}
        return tuple(flag for flag in flags if self.takes(*flag.split("=", 1))), required | taken

    def _lacking(self, module: Module) -> frozenset[str]:
        return frozenset(feature for feature in features_needed(module) if not self._has(feature))

    def readable(self, module: Module) -> Module:
        """With the same results, and only what this release's import takes."""
        return importable.plain(releases.without(module, self._lacking(module)))

    def prepare(self, trial: Trial[XlaSettings]) -> Request:
        """Raises UserError if the program cannot go in under these settings."""
        release = Release(self._description[1], self._lacking(trial.module))
        return request_for(trial.module, trial.settings, release)

    def request(
        self,
        trial: Trial[XlaSettings],
        fresh: bool = False,
        patience: float = 1,
        extra: Values | None = None,
        logged: bool = False,
        passes_only: bool = False,
    ) -> Reply:
        """If `logged`, or on several devices, the reply's log names each HLO pass as it starts."""
        module, (flags, overrides) = trial.module, self.options(trial.settings)
        require_runnable(module, is_target_s_own)
        request = self.prepare(trial)
        rows = [buffers(trial.inputs.row(k)) for k in range(trial.inputs.count)]
        size, work = sum(i.shape.bytes for i in module.all_instructions()), operations(module)
        patience *= max(request.devices, device_count(module)) ** 0.5  # some of the work is each device's
        seconds = (
            patience * (6 + 0.02 * module.instruction_count + work * 3e-6),  # XLA may fold it all, slowly
            patience * (3 + (size * 1e-6 + work * 5e-8) * len(rows)),
        )
        program = {**request.program(), "options": {**overrides, **(extra or {})}}
        call = ("optimize", program, seconds[0]) if passes_only else ("run", program, rows, seconds)
        sandbox = self.logging_sandbox if logged or request.partitioner else self.sandbox
        return sandbox.call((*flags, *request.flags), *call, seconds=sum(seconds), fresh=fresh)

    def _attempt(self, trial: Trial[XlaSettings], fresh: bool, patience: float) -> tuple[Reply, Outcome]:
        """A run in a fresh process confirms a failure, so it is never screened."""
        reply = None
        if trial.settings.screen and self._description[1] and not fresh:
            reply = self.request(trial, fresh, patience, passes_only=True)
            devices = self.prepare(trial).devices
            if not reply.failed and (outcome := screening.passing_outcome(trial, reply.value, devices)):
                return reply, outcome
        if not (reply and reply.failed):
            reply = self.request(trial, fresh, patience)
        return reply, _outcome(trial.module, reply)

    def run_script(self, source: str, trial: Trial[XlaSettings], seconds: float) -> Outcome:
        """The source is the trial written in JAX. It configures JAX, so it needs a process of its own."""
        reply = self.sandbox.call((), "run_script", source, seconds, seconds=seconds, fresh=True)
        return _outcome(trial.module, reply)

    def run(self, trial: Trial[XlaSettings], fresh: bool = False, patience: float = 1) -> Outcome:
        try:
            reply, outcome = self._attempt(trial, fresh, patience)
        except (UnsupportedError, InvalidHloError) as error:
            return Outcome(Ending.REFUSED, detail=str(error))
        request = self.prepare(trial)
        outcome = replace(outcome, remarks=(*request.remarks, *outcome.remarks))
        return _with_proof(outcome, request, reply.log) if request.partitioner else outcome


def _with_proof(outcome: Outcome, request: Request, log: str) -> Outcome:
    """XLA may fall back from Shardy to GSPMD. A run counts only if its log shows the right one."""
    started, wanted = passes_started(log), PROPAGATION_PASSES[request.partitioner]
    ran = [name for name in PROPAGATION_PASSES.values() if name in started]
    if ran == [wanted]:
        remark = f"It was compiled for {request.devices} devices, and XLA's log shows the pass {wanted}."
        return replace(outcome, remarks=(*outcome.remarks, remark))
    if ran or outcome.ending is Ending.RAN:
        return Outcome(Ending.REFUSED, detail=f"XLA's log does not show {request.partitioner} alone running")
    return outcome


def _outcome(module: Module, reply: Reply) -> Outcome:
    """The reply has, for each input, the results as each replica has them."""
    if reply.failed:
        return outcome_of_exception(reply) if reply.error else died(reply)
    rows: Sequence[Sequence[Sequence[bytes]]] = reply.value
    sizes = [shape.bytes for shape in module.result_shapes]
    if any([len(part) for part in results] != sizes for row in rows for results in row):
        return Outcome(Ending.CRASHED, detail="the results do not have the program's shapes", phase="run")
    replicas = dict.fromkeys(tuple(map(tuple, replica)) for replica in zip(*rows, strict=True))
    first, *others = (results_from_bytes(module, replica) for replica in replicas or [()])
    return Outcome(Ending.RAN, first, other_replicas=others)
