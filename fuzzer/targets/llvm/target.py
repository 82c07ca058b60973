"""LLVM as a target, reached through our own HLO compiler."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from random import Random
from typing import Any

from compiler.codegen.emitter import Emitted, emit
from compiler.codegen.style import Style
from compiler.errors import UnsupportedError, UserError
from compiler.hlo.cost import operations
from compiler.hlo.ir import Module
from compiler.hlo.types import Array
from compiler.passes import pipeline
from compiler.toolchain import cpus
from compiler.toolchain.cpus import Execution
from compiler.toolchain.frames import FrameLayout
from compiler.toolchain.helpers import helpers_ir
from compiler.toolchain.installs import Install
from compiler.toolchain.options import NO_PASSES, Call, LlvmOptions
from fuzzer.generate.policy import Scope
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.llvm import matrix as llvm_settings
from fuzzer.targets.llvm import sampling as llvm_sampling
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.llvm.hlo_faults import planted_in_passes
from fuzzer.targets.llvm.profile import PROFILE
from fuzzer.targets.sandbox.client import Reply, Sandbox
from fuzzer.targets.settings import LLVM_ONLY, XLA_ONLY, Settings, Values
from fuzzer.targets.target import Ending, Outcome, Target, Trial, died

_MEMORY = 3 << 30
_DRIVER = str(Path(__file__).with_name("driver.py"))
_PLAIN_PROBE = "define void @entry() #0 {\n  ret void\n}\n"
# Styles that some releases cannot compile for some architectures.
_STYLE_PROBES = {
    "native_half": "%h = fptrunc double %x to half\n  %y = fadd half %h, %h\n  %r = fpext half %y to double",
    "float_minmax": "%r = call double @llvm.maximum.f64(double %x, double %z)",
}
_HOW_IT_RAN = {
    Execution.NATIVE: "",
    Execution.EMULATED: "The code ran under emulation (qemu-user).",
    Execution.RETARGETED: (
        "This host cannot run that CPU's code, so the IR was optimized for that CPU and then compiled "
        "for the host."
    ),
}


@dataclass(frozen=True)
class Build:
    """IR, and the memory to run it on."""

    ir: str
    layout: FrameLayout
    frames: Array
    work: int  # roughly, the operations in one run

    def outcome(self, frames: bytes, log: str) -> Outcome:
        results, damage = self.layout.unpack(self.frames, frames)
        return Outcome(Ending.RAN, results, damage, log=log)


class LlvmTarget(Target):
    component = "llvm"

    def __init__(self, spec: str, install: Install = Install(), faults: Sequence[str] = ()) -> None:  # noqa: B008
        self.spec, self.install = spec, install
        self.name = f"llvm:{self.release}" if install.folder else spec
        self.uses_tools = bool(install.folder) and not install.library
        self.after_pass = planted_in_passes(faults)
        self.sandbox = Sandbox(_DRIVER, (install, tuple(faults), helpers_ir()), _MEMORY)
        self._clean = LlvmTarget("llvm") if install.folder or faults else self
        self.compile = lru_cache(maxsize=160)(self._compile)
        self._optimize = lru_cache(maxsize=80)(self._optimize_uncached)
        self._accepts = lru_cache(maxsize=None)(self._probe)

    @cached_property
    def version(self) -> str:
        return self.install.version or str(self.sandbox.call((), "bundled_version").value)

    @property
    def release(self) -> int:
        return int(self.version.partition(".")[0])

    @property
    def bundled(self) -> "LlvmTarget":
        """The bundled LLVM with nothing planted, which builds the checked build."""
        return self._clean

    @property
    def cpu_seconds(self) -> float:
        return self.sandbox.cpu_seconds + (0 if self._clean is self else self._clean.cpu_seconds)

    def close(self) -> None:
        self.sandbox.close()
        self._clean.sandbox.close()

    @cached_property
    def flag_names(self) -> frozenset[str]:
        listing = self.sandbox.call((), "print_flags", fresh=True).log
        return frozenset(re.findall(r"(?m)^\s+--?([\w.-]+)", listing))

    def _probe(self, options: LlvmOptions, ir: str = _PLAIN_PROBE) -> str:
        """What this build has against compiling `ir` so, if anything."""
        reply = self.sandbox.call(options.all_flags, "show", ir, options, "object", 30, fresh=True)
        complaint = re.search(r"(?m)^.*(?:is not a recognized|for the --?\S+ option).*$", reply.log)
        return complaint[0] if complaint else reply.message or "it failed" if reply.failed else ""

    def takes_style(self, name: str, arch: str) -> bool:
        ir = (
            "define double @entry(double %x, double %z) #0 "
            f"{{\n  {_STYLE_PROBES[name]}\n  ret double %r\n}}\n"
            "declare double @llvm.maximum.f64(double, double)\n"
        )
        return not self._accepts(LlvmOptions(opt=2, passes=NO_PASSES, arch=arch, cpu=cpus.BASELINE[arch]), ir)

    def takes_passes(self, passes: str) -> bool:
        return bool(self.install.folder) and not self._accepts(LlvmOptions(passes=passes))

    def require_runnable(self, settings: Settings) -> None:
        arch = settings.llvm.arch
        if settings.llvm.execution is Execution.EMULATED and not (cpus.emulator(arch) and cpus.linker()):
            raise UserError(
                f"running {arch} code needs qemu-{arch} and ld.lld; try `apt install qemu-user lld`"
            )

    def resolve(self, pins: Values, recorded: Values | None = None) -> Settings:
        if misplaced := XLA_ONLY & pins.keys():
            raise UserError(f"{', '.join(sorted(misplaced))} applies only to --target xla")
        given = {
            name: value for name, value in (recorded or {}).items() if name in LLVM_ONLY or name == "opt"
        }
        if any(name in pins and pins[name] != given.get(name) for name in ("arch", "cpu")):
            given = {k: v for k, v in given.items() if k not in llvm_settings.MACHINE}
        settings = (
            Settings()
            .updated(llvm_settings.machine({**given, **pins}, self.release))
            .updated(given)
            .pinned(pins)
        )
        options = settings.llvm
        if options.arch not in self.install.archs:
            raise UserError(f"{self.spec} was built without the {options.arch} back end")
        for flag in options.flags:
            if llvm_flags.name_of(flag) not in self.flag_names:
                raise UserError(f"LLVM {self.version} has no flag {flag.partition('=')[0]}")
            if llvm_flags.is_misspelt(flag):
                raise UserError(f"LLVM would ignore the value in {flag}")
        if options.passes not in ("", NO_PASSES) and not self.install.folder:
            raise UserError("the bundled LLVM cannot run single passes; use --target llvm:RELEASE")
        known = cpus.find_cpu(options.arch, options.cpu)
        listed = (
            known
            and known.since <= self.release
            and "features" not in pins
            and not {"flags", "passes"} & pins.keys()
        )
        if not listed and (complaint := self._accepts(options)):
            raise UserError(f"LLVM {self.version} does not take these settings: {complaint}")
        return settings

    def adapt(self, settings: Settings) -> Settings:
        options, cpu = settings.llvm, cpus.find_cpu(settings.llvm.arch, settings.llvm.cpu)
        values: dict[str, Any] = {
            name: settings[name] and self.takes_style(name, options.arch) for name in _STYLE_PROBES
        }
        values["flags"] = tuple(flag for flag in options.flags if llvm_flags.name_of(flag) in self.flag_names)
        if options.passes not in ("", NO_PASSES) and not self.takes_passes(options.passes):
            values["passes"] = ""
        if cpu and cpu.since > self.release:
            values["cpu"] = {"x86_64": "skylake-avx512", "aarch64": "neoverse-v1"}[cpu.arch]
        return replace(settings.updated(values), xla=Settings().xla)

    def freedoms(self, settings: Settings) -> Freedoms:
        return FAST_MATH[settings.style.fast_math]

    def scope(self, settings: Settings) -> Scope:
        return Scope(PROFILE, self.freedoms(settings))

    def matrix(self, pins: Values) -> list[Settings]:
        return llvm_settings.matrix(self, pins)

    def variants(self, rng: Random, pins: Values) -> list[Settings]:
        return llvm_sampling.variants(self, rng, pins)

    def restyled(
        self, rng: Random, pins: Values, module: Module, variants: Sequence[Settings]
    ) -> list[Settings]:
        return llvm_sampling.restyled(self, rng, pins, module, variants)

    def together(self, settings: Settings) -> int:
        return 32 if self._starts_programs(settings.llvm) else 16

    def how_it_ran(self, settings: Settings) -> str:
        return _HOW_IT_RAN[settings.llvm.execution]

    def simpler(self, settings: Settings) -> Iterator[Settings]:
        yield from settings.simpler()
        yield from llvm_settings.plainer_machines(settings)

    def _starts_programs(self, options: LlvmOptions) -> bool:
        return self.uses_tools or options.execution is Execution.EMULATED

    def _optimize_uncached(self, module: Module, disabled: frozenset[str]) -> Module:
        return pipeline.optimize(module, disabled, self.after_pass)

    def _compile(
        self, module: Module, disabled: frozenset[str], style: Style, checked: bool = False
    ) -> Emitted:
        return emit(self._optimize(module, disabled), style, checked)

    def lines(self, module: Module, settings: Settings) -> int:
        """Of its IR; 0 if there is none, which a check will then report."""
        try:
            return self.compile(module, settings.hlo.disabled, settings.style, False).ir.count("\n")
        except Exception:
            return 0

    def build(self, trial: Trial, checked: bool = False) -> Build:
        emitted = self.compile(trial.module, trial.settings.hlo.disabled, trial.settings.style, checked)
        layout = FrameLayout.of(emitted.buffers)
        return Build(
            emitted.ir, layout, layout.pack(trial.inputs.arrays, trial.inputs.count), operations(trial.module)
        )

    def show(self, ir: str, options: LlvmOptions, stage: str, fresh: bool = False) -> Reply:
        """`stage` is "ir", "assembly" or "object"."""
        seconds = 10 * _compile_seconds(ir)
        return self.sandbox.call(
            options.all_flags, "show", ir, options, stage, seconds, seconds=2 * seconds, fresh=fresh
        )

    def run(self, trials: Sequence[Trial], fresh: bool = False, patience: float = 1) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        groups: dict[Any, list[tuple[int, Build]]] = {}
        for number, trial in enumerate(trials):
            options = trial.settings.llvm
            self.require_runnable(trial.settings)
            built = self._try_build(trial)
            if isinstance(built, Outcome):
                outcomes[number] = built
            else:
                groups.setdefault(number if fresh else options, []).append((number, built))
        for group in groups.values():
            numbers, builds = zip(*group, strict=True)
            options = trials[numbers[0]].settings.llvm
            outcomes.update(zip(numbers, self.run_builds(builds, options, fresh, patience), strict=True))
        return [outcomes[number] for number in range(len(trials))]

    def _try_build(self, trial: Trial, checked: bool = False) -> Build | Outcome:
        try:
            return self.build(trial, checked)
        except UnsupportedError as error:
            return Outcome(Ending.REFUSED, detail=str(error))
        except MemoryError:
            return Outcome(Ending.UNRELIABLE, detail="out of memory")
        except Exception as error:  # a fault in our compiler is a finding too, and the hunt goes on
            return Outcome(Ending.OUR_FAULT, detail=f"{type(error).__name__}: {error}", phase="emit")

    def run_checked(self, trial: Trial, patience: float = 10) -> Outcome:
        """The checked build: the bundled LLVM, at -O0, for the baseline CPU."""
        built = self._try_build(trial, checked=True)
        if isinstance(built, Outcome):
            return built
        return self.bundled.run_builds([built], LlvmOptions(opt=0, passes=NO_PASSES), patience=patience)[0]

    def run_builds(
        self, builds: Sequence[Build], options: LlvmOptions, fresh: bool = False, patience: float = 1
    ) -> list[Outcome]:
        emulated = options.execution is Execution.EMULATED
        # Setting LLVM up for a module costs as much as a small program does, so programs share one.
        names = [f"entry{k}" for k in range(len(builds))] if len(builds) > 1 or emulated else ["entry"]
        modules = [b.ir.replace("@entry", f"@{name}") for b, name in zip(builds, names, strict=True)]
        calls = [
            Call(name, b.layout.offsets, b.layout.bytes, b.frames.tobytes())
            for b, name in zip(builds, names, strict=True)
        ]
        work = sum(b.work * len(b.frames) for b in builds)
        seconds = (
            patience * _compile_seconds(*modules),
            patience * (1 + work * 5e-8) * (4 if emulated else 1),
        )
        key = () if self.uses_tools else options.all_flags
        request = (options.all_flags, options, modules, calls, seconds)
        reply = self.sandbox.call(key, "run", *request, seconds=sum(seconds) * 2, fresh=fresh)
        if not reply.failed:
            return [
                self.run_builds([b], options, fresh, patience)[0]
                if frames is None
                else b.outcome(frames, reply.log)
                for b, frames in zip(builds, reply.value, strict=True)
            ]
        if len(builds) == 1:
            return [failure(reply)]
        # The failure must become one trial's alone. Halves save on starting tools, but a hang would
        # use up the time limit at every level.
        size = (len(builds) + 1) // 2 if self.uses_tools and not reply.timed_out else 1
        parts = (builds[start : start + size] for start in range(0, len(builds), size))
        return [outcome for part in parts for outcome in self.run_builds(part, options, fresh, patience)]


def _compile_seconds(*modules: str) -> float:
    """Several get less time a line, since running out only has them tried one by one."""
    return 1.5 + sum(ir.count("\n") for ir in modules) * (0.002 if len(modules) == 1 else 0.0006)


def failure(reply: Reply) -> Outcome:
    if reply.error == "MemoryError":
        return Outcome(Ending.UNRELIABLE, detail="the inputs and results do not fit in the sandbox's memory")
    if reply.error:
        return Outcome(Ending.OUR_FAULT, (), reply.message.strip()[:400], reply.phase, reply.log)
    if reply.message == "qemu" and (own := re.search(r"(?m)^qemu-\w+: .*", reply.log)):
        return Outcome(Ending.UNRELIABLE, (), f"the emulator failed: {own[0]}", reply.phase, reply.log)
    return died(reply)
