"""One LLVM build in a sandbox: what it takes, and how the emitter's IR is compiled and run on it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from compiler.codegen.emitter import Emitted, emit
from compiler.codegen.style import Style
from compiler.errors import UnsupportedError, UserError
from compiler.hlo.cost import operations
from compiler.hlo.ir import Module
from compiler.hlo.types import Array
from compiler.passes import pipeline
from compiler.toolchain import cpus
from compiler.toolchain.archs import HOST
from compiler.toolchain.cpus import Execution
from compiler.toolchain.emulator import USUAL_ARITY, Emulator
from compiler.toolchain.frames import FrameLayout
from compiler.toolchain.helpers import helpers_ir
from compiler.toolchain.installs import Install
from compiler.toolchain.options import NO_PASSES, PLAIN, Call, LlvmOptions
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.llvm import probes
from fuzzer.targets.llvm.hlo_faults import planted_in_passes
from fuzzer.targets.llvm.settings import LlvmSettings
from fuzzer.targets.sandbox.client import AbandonedError, Reply, Sandbox
from fuzzer.targets.trial import Ending, Outcome, Trial, died

_MEMORY = 3 << 30
_DRIVER = str(Path(__file__).with_name("driver.py"))


@dataclass(frozen=True)
class Harness:
    """IR, and the memory to run it on."""

    ir: str
    layout: FrameLayout
    frames: Array
    work: int  # roughly, the operations in one run

    def outcome(self, frames: bytes, log: str) -> Outcome:
        results, damage = self.layout.unpack(self.frames, frames)
        return Outcome(Ending.RAN, results, damage, log=log)


class LlvmRunner:
    def __init__(self, install: Install, faults: Sequence[str] = ()) -> None:
        self.install = install
        self.uses_tools = bool(install.folder) and not install.library
        self.after_pass = planted_in_passes(faults)
        self.sandbox = Sandbox(_DRIVER, (install, tuple(faults), helpers_ir(HOST.half_carrier)), _MEMORY)
        # The bundled LLVM with nothing planted, which compiles the checked build.
        self.bundled: LlvmRunner = LlvmRunner(Install()) if install.folder or faults else self
        self.compile = lru_cache(maxsize=160)(self._compile)
        self._optimize = lru_cache(maxsize=80)(self._optimize_uncached)
        self.complaint = lru_cache(maxsize=None)(self._probe)
        self._passes_test = lru_cache(maxsize=None)(self._run_test)
        self._guest = lru_cache(maxsize=64)(self._build_guest)

    @cached_property
    def version(self) -> str:
        return self.install.version or str(self.sandbox.call((), "bundled_version").value)

    @property
    def release(self) -> int:
        return int(self.version.partition(".")[0])

    @cached_property
    def known_flags(self) -> llvm_flags.Known:
        return llvm_flags.listed_in(self.sandbox.call((), "print_flags", fresh=True).log)

    def _probe(self, options: LlvmOptions, ir: str = probes.EMPTY) -> str:
        """What this build has against compiling `ir` so, if anything."""
        reply = self.sandbox.call(options.all_flags, "show", ir, options, "object", 30, fresh=True)
        complaint = re.search(
            r"(?m)^.*(?:is not a recognized|for the --?\S+ option|unknown .*pass).*$", reply.log
        )
        return complaint[0] if complaint else reply.message or "it failed" if reply.failed else ""

    def _run_test(self, options: LlvmOptions, ir: str) -> bool:
        """Whether one of `probes` finds that all is well."""
        request = (options, [ir], [Call("entry0", (0,), 8, bytes(8))], (30, 30), self._emulator(options, 1))
        reply = self.sandbox.call((), "run", *request)
        return not reply.failed and reply.value[0][0] == 1

    def takes_style(self, name: str, options: LlvmOptions) -> bool:
        probe, baseline = probes.STYLES[name], options.unoptimized()
        plain = LlvmOptions(opt=2, passes=NO_PASSES, arch=options.arch, cpu=baseline.cpu)
        if not probe.must_run or self.obstacle(options):
            return not self.complaint(plain, probe.ir)
        own = replace(plain, cpu=options.cpu, features=options.features, own_back_end=False)
        return self._passes_test(own, probe.ir)

    def takes_passes(self, passes: str) -> bool:
        return bool(self.install.folder) and not self.complaint(LlvmOptions(passes=passes))

    def obstacle(self, options: LlvmOptions) -> str:
        """Why this machine cannot run such code, or cannot be trusted to."""
        if options.execution is not Execution.EMULATED:
            return ""
        if missing := cpus.what_is_missing(options.arch):
            return f"running {options.arch} code needs {missing}"
        arch, cpu = options.machine, options.machine.baseline(options.cpu)
        cpu = cpu if cpu.own_qemu_cpu else arch.cpu(arch.usual_cpu) or cpu
        usual = LlvmOptions(opt=1, passes=NO_PASSES, arch=arch.name, cpu=cpu.name, features=cpu.features)
        if self.bundled._passes_test(usual, probes.emulator_test(arch)):
            return ""
        if arch.system_calls is None:
            return "wasmtime gets a test program wrong; try a newer one"
        return f"{cpus.emulator(arch.name)} gets a test program wrong; try a newer one ({cpus.NEWER_QEMU})"

    def require_runnable(self, options: LlvmOptions) -> None:
        if obstacle := self.obstacle(options):
            raise UserError(obstacle)

    def _build_guest(self, arch: str, cpu: str, arity: int) -> dict[str, list[bytes]]:
        options = LlvmOptions(arch=arch, cpu=cpu)
        reply = self.sandbox.call((), "guest", options, arity, helpers_ir(options.machine.half_carrier))
        if reply.failed:
            raise RuntimeError(f"the runtime for {arch} does not compile: {failure(reply).detail}")
        return dict(reply.value)

    def _emulator(self, options: LlvmOptions, arity: int) -> Emulator | None:
        if options.execution is not Execution.EMULATED:
            return None
        baseline = options.machine.baseline(options.cpu).name
        return Emulator.of(options, self._guest(options.arch, baseline, max(arity, USUAL_ARITY)))

    def _optimize_uncached(self, module: Module, disabled: frozenset[str]) -> Module:
        return pipeline.optimize(module, disabled, self.after_pass)

    def _compile(
        self, module: Module, disabled: frozenset[str], style: Style, checked: bool = False
    ) -> Emitted:
        return emit(self._optimize(module, disabled), style, checked)

    def ir_lines(self, module: Module, settings: LlvmSettings) -> int:
        """0 if the emitter fails, which a check will then report."""
        try:
            return self.compile(module, settings.disabled_passes, settings.style, False).ir.count("\n")
        except Exception:
            return 0

    def harness(self, trial: Trial[LlvmSettings], checked: bool = False) -> Harness:
        emitted = self.compile(trial.module, trial.settings.disabled_passes, trial.settings.style, checked)
        layout = FrameLayout.of(emitted.buffers, (HOST if checked else trial.settings.machine).byte_order)
        return Harness(
            emitted.ir, layout, layout.pack(trial.inputs.arrays, trial.inputs.count), operations(trial.module)
        )

    def show(self, ir: str, options: LlvmOptions, stage: str, fresh: bool = False) -> Reply:
        """`stage` is "ir", "assembly" or "object"."""
        seconds = 10 * _compile_seconds(ir)
        return self.sandbox.call(
            options.all_flags, "show", ir, options, stage, seconds, seconds=2 * seconds, fresh=fresh
        )

    def run(
        self, trials: Sequence[Trial[LlvmSettings]], fresh: bool = False, patience: float = 1
    ) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        groups: dict[Any, list[tuple[int, Harness]]] = {}
        for number, trial in enumerate(trials):
            options = trial.settings.llvm
            built = self._try_harness(trial)
            if isinstance(built, Outcome):
                outcomes[number] = built
            else:
                groups.setdefault(number if fresh else options, []).append((number, built))
        for group in groups.values():
            numbers, harnesses = zip(*group, strict=True)
            options = trials[numbers[0]].settings.llvm
            self.require_runnable(options)
            outcomes.update(
                zip(numbers, self.run_harnesses(harnesses, options, fresh, patience), strict=True)
            )
        return [self._watched(trial, outcomes[number]) for number, trial in enumerate(trials)]

    def _watched(self, trial: Trial[LlvmSettings], outcome: Outcome) -> Outcome:
        """A hunt that finds nothing in a pass proves nothing, if the pass never did anything."""
        if not trial.settings.count_changes or outcome.ending is not Ending.RAN:
            return outcome
        ir, options = self.harness(trial).ir, trial.settings.llvm
        key, seconds = self._key(options), _compile_seconds(ir)
        reply = self.sandbox.call(key, "changes", ir, options, seconds, seconds=6 * seconds)
        event = f"The passes ({options.passes}) changed the IR"
        return outcome if reply.failed else replace(outcome, watched=((event, reply.value),))

    def _key(self, options: LlvmOptions) -> tuple[str, ...]:
        """The flags that the sandbox's child must have. The tools take theirs with each command."""
        return () if self.uses_tools else options.all_flags

    def _try_harness(self, trial: Trial[LlvmSettings], checked: bool = False) -> Harness | Outcome:
        try:
            return self.harness(trial, checked)
        except UnsupportedError as error:
            return Outcome(Ending.REFUSED, detail=str(error))
        except MemoryError:
            return Outcome(Ending.UNRELIABLE, detail="out of memory")
        except Exception as error:  # a fault in our compiler is a finding too, and the hunt goes on
            return Outcome(Ending.OUR_FAULT, detail=f"{type(error).__name__}: {error}", phase="emit")

    def run_checked(
        self, trial: Trial[LlvmSettings], options: LlvmOptions = PLAIN, patience: float = 10
    ) -> Outcome:
        """The checked build: the bundled LLVM, at -O0, for the baseline CPU."""
        built = self._try_harness(trial, checked=True)
        if isinstance(built, Outcome):
            return built
        return self.bundled.run_harnesses([built], options, patience=patience)[0]

    def run_harnesses(
        self, harnesses: Sequence[Harness], options: LlvmOptions, fresh: bool = False, patience: float = 1
    ) -> list[Outcome]:
        emulated = options.execution is Execution.EMULATED
        # Setting LLVM up for a module costs as much as a small program does, so programs share one.
        names = [f"entry{k}" for k in range(len(harnesses))] if len(harnesses) > 1 or emulated else ["entry"]
        modules = [h.ir.replace("@entry", f"@{name}") for h, name in zip(harnesses, names, strict=True)]
        calls = [
            Call(name, h.layout.offsets, h.layout.bytes, h.frames.tobytes())
            for h, name in zip(harnesses, names, strict=True)
        ]
        work = sum(h.work * len(h.frames) for h in harnesses)
        seconds = (
            patience * _compile_seconds(*modules),
            patience * (1 + work * 5e-8) * (4 if emulated else 1),
        )
        key = self._key(options)
        try:
            request = (
                options,
                modules,
                calls,
                seconds,
                self._emulator(options, max(len(c.offsets) for c in calls)),
            )
            reply = self.sandbox.call(key, "run", *request, seconds=sum(seconds) * 2, fresh=fresh)
        except AbandonedError:
            if fresh or patience != 1:
                raise
            return [Outcome(Ending.ABANDONED)] * len(harnesses)  # so that the batch's other outcomes are kept
        if not reply.failed:
            return [
                self.run_harnesses([h], options, fresh, patience)[0]
                if frames is None
                else h.outcome(frames, reply.log)
                for h, frames in zip(harnesses, reply.value, strict=True)
            ]
        if len(harnesses) == 1:
            return [failure(reply)]
        # The failure must become one trial's alone. Halves save on starting programs, but a hang
        # would use up the time limit at every level.
        size = (len(harnesses) + 1) // 2 if (self.uses_tools or emulated) and not reply.timed_out else 1
        parts = (harnesses[start : start + size] for start in range(0, len(harnesses), size))
        return [outcome for part in parts for outcome in self.run_harnesses(part, options, fresh, patience)]


def _compile_seconds(*modules: str) -> float:
    """Several get less time a line, since running out only has them tried one by one."""
    return 1.5 + sum(ir.count("\n") for ir in modules) * (0.002 if len(modules) == 1 else 0.0006)


def failure(reply: Reply) -> Outcome:
    if reply.error == "MemoryError":
        return Outcome(Ending.UNRELIABLE, detail="the inputs and results do not fit in the sandbox's memory")
    if reply.error:
        return Outcome(Ending.OUR_FAULT, (), reply.message.strip()[:400], reply.phase, reply.log)
    # The guest never exits of itself, so an exit status is qemu's own, as is a message with its name.
    own = re.search(r"(?m)^qemu-\w+: .*|^ERROR:.*", reply.log)
    if reply.message == "qemu" and (own or (reply.status or 0) > 0):
        why = own[0] if own else f"exit status {reply.status}"
        return Outcome(Ending.UNRELIABLE, (), f"the emulator failed: {why}", reply.phase, reply.log)
    return died(reply)
