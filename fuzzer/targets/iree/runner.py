"""One IREE in two sandboxes: how trials are compiled, several to a module, and run, each by itself."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

from compiler.errors import InvalidHloError, UnsupportedError, UserError
from compiler.hlo.cost import operations
from compiler.hlo.ir import Module
from compiler.hlo.spmd.devices import device_count
from compiler.hlo.types import PRED
from compiler.hlo.verifier import require_runnable
from fuzzer.case.stablehlo import original_of
from fuzzer.targets.iree import errors
from fuzzer.targets.iree.mlir.reader import PRINTING_FLAGS
from fuzzer.targets.iree.settings import VMVX, IreeSettings, runs_here
from fuzzer.targets.iree.stablehlo import to_stablehlo
from fuzzer.targets.other_python import buffers, results_from_bytes
from fuzzer.targets.sandbox.client import Reply, Sandbox
from fuzzer.targets.trial import Ending, Outcome, Trial, died

INSTALL = (
    "install IREE there with `pip install iree-base-compiler iree-base-runtime`; "
    "for this environment, the `iree` extra does that"
)
ENTRY = "main"
_MEMORY = 8 << 30
_RECENT = 8  # compiled modules that are kept
_VMVX_SLOWNESS = 100  # it interprets bytecode


class _Function(NamedTuple):
    name: str
    text: str
    trial: Trial[IreeSettings]


def compile_seconds(module: Module) -> float:
    return 6 + 0.1 * module.instruction_count + operations(module) * 5e-8  # IREE may evaluate it all


def _run_seconds(trial: Trial[IreeSettings]) -> float:
    size = sum(i.shape.bytes for i in trial.module.all_instructions())
    each = size * 1e-6 + operations(trial.module) * 5e-8
    return 3 + each * trial.inputs.count * (_VMVX_SLOWNESS if trial.settings.backend == VMVX else 1)


class IreeRunner:
    def __init__(self, python: str) -> None:
        self.compiler, self.runtime = (
            Sandbox(str(Path(__file__).with_name(name)), (), _MEMORY, python)
            for name in ("compiler_driver.py", "runtime_driver.py")
        )
        # Triage runs one program again and again, on other inputs.
        self._recent: dict[tuple[str, tuple[str, ...]], Reply] = {}
        self.takes = lru_cache(maxsize=None)(self._probe_flag)

    @cached_property
    def description(self) -> tuple[str, str]:
        """The release and its commit."""
        try:
            version, commit = self.compiler.call((), "describe").value
        except UserError as error:
            raise UserError(f"{error}; {INSTALL}") from None
        return version, commit

    def _probe_flag(self, flag: str) -> bool:
        return not self.compiler.call((flag,), "describe", fresh=True).failed

    def compile(
        self,
        text: str,
        flags: tuple[str, ...],
        seconds: float,
        fresh: bool = False,
        last_phase: str = "",
        verify: bool = True,
    ) -> Reply:
        arguments = text, seconds, last_phase, verify
        return self.compiler.call(flags, "compile", *arguments, seconds=seconds, fresh=fresh)

    def transform(self, text: str, pipeline: str, seconds: float) -> str | None:
        """The IR after these passes, as our reader wants it; None if IREE does not take the text."""
        reply = self.compiler.call(PRINTING_FLAGS, "transform", text, pipeline, seconds, seconds=seconds)
        return reply.value and str(reply.value)

    def _why_not_compiled(self, reply: Reply, text: str, flags: tuple[str, ...], seconds: float) -> Outcome:
        """An error is a refusal, unless it is MLIR's verifier that finds fault with what a pass has made."""
        if reply.status is not None:
            return died(reply)
        if errors.may_be_the_verifier_s(reply):
            unverified = self.compile(text, flags, seconds, fresh=True, verify=False)
            if errors.first_error(unverified) != errors.first_error(reply):
                return errors.invalid_ir(reply)
        return errors.refusal(reply)

    def execute(self, bytecode: bytes, name: str, trial: Trial[IreeSettings], patience: float = 1) -> Outcome:
        """Always in a new process, since IREE's code may write outside its buffers and so harm the next."""
        rows = [buffers(trial.inputs.row(k)) for k in range(trial.inputs.count)]
        seconds = patience * _run_seconds(trial)
        reply = self.runtime.call((), "run", bytecode, name, rows, seconds, seconds=seconds, fresh=True)
        if reply.failed:
            return errors.failed_run(reply)
        sizes = [shape.bytes for shape in trial.module.result_shapes]
        if any(list(map(len, row)) != sizes for row in reply.value):
            return Outcome(Ending.CRASHED, detail="the results do not have the program's shapes", phase="run")
        return Outcome(Ending.RAN, results_from_bytes(trial.module, reply.value))

    def _suspects(self, functions: Sequence[_Function], reply: Reply, flags: tuple[str, ...]) -> set[int]:
        """The places of those that kept a module from compiling, as far as that is cheap to tell.

        An error says where it is. A crash does not, but most are in the import, which is quick to run alone.
        """
        ends = list(accumulate(f.text.count("\n") for f in functions))
        return {bisect_right(ends, line - 1) for line in errors.blamed_lines(reply.log)} or {
            place
            for place, f in enumerate(functions)
            if self.compile(f.text, flags, compile_seconds(f.trial.module), last_phase="input").value is None
        }

    def _run_together(
        self, functions: Sequence[_Function], fresh: bool, patience: float
    ) -> dict[str, Outcome]:
        """A module that does not compile is split, until each error is one program's own."""
        seconds = patience * sum(compile_seconds(f.trial.module) for f in functions)
        text, flags = "".join(f.text for f in functions), functions[0].trial.settings.flags()
        reply = None if fresh else self._recent.pop((text, flags), None)
        reply = reply or self.compile(text, flags, seconds, fresh)
        if reply.value:
            self._recent = dict([*self._recent.items(), ((text, flags), reply)][-_RECENT:])
            outcomes = {f.name: self.execute(reply.value, f.name, f.trial, patience) for f in functions}
            # Each run starts with the initializers of all the module's programs, and any may write astray.
            for f in functions if len(functions) > 1 else ():
                if outcomes[f.name].ending is Ending.CRASHED:
                    outcomes |= self._run_together([f], fresh, patience)
            return outcomes
        if len(functions) == 1:
            return {functions[0].name: self._why_not_compiled(reply, text, flags, seconds)}
        suspects = self._suspects(functions, reply, flags)
        parts = [[f] for k, f in enumerate(functions) if k in suspects]
        rest = [f for k, f in enumerate(functions) if k not in suspects]
        parts += [rest] if parts else [rest[: len(rest) // 2], rest[len(rest) // 2 :]]
        outcomes = {}
        for part in filter(None, parts):
            outcomes |= self._run_together(part, fresh, patience)
        return outcomes

    def _function(self, name: str, trial: Trial[IreeSettings]) -> _Function:
        """Raises UnsupportedError if the trial cannot go in."""
        require_runnable(trial.module)
        for shape in (*trial.module.argument_shapes, *trial.module.result_shapes):
            if shape.type.bits < 8 and shape.type is not PRED:
                raise UnsupportedError(f"IREE packs a {shape}, so it cannot be an argument or a result here")
        if trial.settings.backend != VMVX and not runs_here(trial.settings.cpu):
            raise UnsupportedError(f"this machine is not known to run code for {trial.settings.cpu}")
        if lacking := [flag for flag in trial.settings.switch_flags() if not self.takes(flag)]:
            raise UnsupportedError(f"this release of IREE does not take {lacking[0]}")
        return _Function(
            name, self.source(trial.module) if name == ENTRY else to_stablehlo(trial.module, name), trial
        )

    def source(self, module: Module) -> str:
        """The user's own StableHLO if IREE can read it, since the trip to HLO may lose a bug's trigger."""
        text, original = to_stablehlo(module, ENTRY), original_of(module)
        is_plain = device_count(module) == 1 and all(
            i.opcode != "custom-call" for i in module.all_instructions()
        )
        if original and is_plain and not any(p.shape.is_tuple for p in module.entry.parameters):
            return original if self.transform(original, "symbol-dce", compile_seconds(module)) else text
        return text

    def run(
        self, trials: Sequence[Trial[IreeSettings]], fresh: bool = False, patience: float = 1
    ) -> list[Outcome]:
        """Much of a compile's cost is the same for any module, so trials with equal settings share one."""
        if fresh and len(trials) > 1:
            return [outcome for trial in trials for outcome in self.run([trial], fresh, patience)]
        functions, outcomes = [], dict[str, Outcome]()
        names = [f"program_{k}" for k in range(len(trials))] if len(trials) > 1 else [ENTRY] * len(trials)
        for name, trial in zip(names, trials, strict=True):
            try:
                functions.append(self._function(name, trial))
            except (UnsupportedError, InvalidHloError) as error:
                outcomes[name] = Outcome(Ending.REFUSED, detail=str(error))
        for _, together in groupby(functions, lambda f: f.trial.settings):
            outcomes |= self._run_together(list(together), fresh, patience)
        return [outcomes[name] for name in names]
