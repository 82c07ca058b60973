"""One compilation of a case by our compiler, stage by stage, as `fuzz compile` shows it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from compiler.aot.header import Interface, with_entry_point
from compiler.aot.triples import arch_of, with_triple
from compiler.codegen.emitter import Emitted, emit
from compiler.errors import UserError
from compiler.hlo.ir import Module
from compiler.hlo.printer import print_module
from compiler.passes import pipeline
from compiler.toolchain.archs import ARCHS, HOST
from compiler.toolchain.options import NO_PASSES
from fuzzer.case.case import Case
from fuzzer.targets.llvm.runner import failure
from fuzzer.targets.llvm.settings import LlvmSettings
from fuzzer.targets.llvm.target import LlvmTarget
from fuzzer.targets.registry import kind_of, open_target, settings_of, spec_for
from fuzzer.targets.settings import Values, describe

Log = Callable[[str], None]


@dataclass(frozen=True)
class Compilation:
    """Each stage is worked out when it is first asked for."""

    case: Case
    spec: str | None
    pins: Values
    triple: str | None = None
    interface: Interface | None = None  # if the code is for a C++ class

    @cached_property
    def target(self) -> LlvmTarget:
        is_for_llvm = issubclass(kind_of(spec_for(self.case)), LlvmTarget)
        target = open_target(self.spec or (spec_for(self.case) if is_for_llvm else "llvm"))
        if not isinstance(target, LlvmTarget):
            raise UserError(
                "`compile` shows hlofuzz's own compiler; for XLA's passes, use `fuzz replay --target xla`"
            )
        return target

    @cached_property
    def settings(self) -> LlvmSettings:
        pins, recorded = dict(self.pins), self.case.settings or {}
        if self.triple and pins.setdefault("arch", arch_of(self.triple)) != arch_of(self.triple):
            raise UserError(f"--arch {pins['arch']} contradicts --target_triple {self.triple}")
        arch = pins.get("arch") or recorded.get("arch", HOST.name)
        if arch not in ARCHS:
            raise UserError("`compile` builds for one architecture, so it cannot take --arch all")
        chosen = "cpu" in pins or ("cpu" in recorded and recorded.get("arch", HOST.name) == arch)
        if (self.interface or self.triple) and not chosen:
            # The object will run elsewhere, so it assumes nothing, not even RISC-V's vectors.
            pins = {"arch": arch, "cpu": ARCHS[arch].cpus[0].name, "vector_bits": 0, "features": ""} | pins
        return settings_of(self.target, self.case, pins)

    @property
    def built_with(self) -> str:
        triple = with_triple(self.settings.llvm, self.triple).triple
        return f"LLVM {self.target.version} for {triple}, {describe(self.settings.record())}"

    @cached_property
    def passes(self) -> list[tuple[str, Module]]:
        return list(
            pipeline.stages(self.case.module, self.settings.disabled_passes, self.target.runner.after_pass)
        )

    def _emit(self, checked: bool = False) -> Emitted:
        profiled = bool(self.interface and self.interface.profile)
        emitted = emit(self.passes[-1][1], self.settings.style, checked, profiled)
        return with_entry_point(emitted, self.interface.cpp_class) if self.interface else emitted

    @cached_property
    def emitted(self) -> Emitted:
        return self._emit()

    def _from_llvm(self, what: str, optimized: bool = True, checked: bool = False) -> bytes:
        options = self.settings.llvm if optimized else replace(self.settings.llvm, passes=NO_PASSES)
        ir = (self._emit(checked) if checked else self.emitted).ir
        reply = self.target.runner.show(ir, with_triple(options, self.triple), what)
        if reply.failed:
            raise UserError(f"LLVM failed: {failure(reply).detail}")
        return reply.value.encode() if isinstance(reply.value, str) else bytes(reply.value)

    def _after(self, name: str) -> Module:
        modules = [module for ran, module in self.passes if ran == name]
        if not modules:
            raise UserError(f"{name} is switched off in these settings")
        return modules[-1]

    def stage(self, name: str) -> bytes:
        stages: dict[str, Callable[[], bytes]] = {
            "hlo": lambda: print_module(self.case.module).encode(),
            "optimized-hlo": lambda: print_module(self.passes[-1][1]).encode(),
            "schedule": lambda: self.emitted.buffers.schedule.describe().encode(),
            "buffers": lambda: self.emitted.buffers.describe().encode(),
            "ir": lambda: self._from_llvm("ir", optimized=False),
            "checked-ir": lambda: self._from_llvm("ir", optimized=False, checked=True),
            "optimized-ir": lambda: self._from_llvm("ir"),
            "asm": lambda: self._from_llvm("assembly"),
            "object": lambda: self._from_llvm("object"),
        }
        if name in stages:
            return stages[name]()
        passes = [step.name for step in pipeline.PASSES]
        if (after := name.removeprefix("hlo:")) not in passes:
            raise UserError(
                f"there is no stage {name!r}; the stages are {', '.join(stages)}, "
                f"and hlo:PASS for any of {', '.join(passes)}"
            )
        return print_module(self._after(after)).encode()

    def narrate(self, log: Log) -> None:
        """Log every stage, in order."""

        def section(title: str, stage: str) -> None:
            log(f"{title}:\n{self.stage(stage).decode()}")

        log(f"Compiling with {self.built_with}")
        section("HLO as given", "hlo")
        last = self.case.module
        for name, module in self.passes:
            log(f"HLO pass {name}" + (": no change" if module is last else f":\n{print_module(module)}"))
            last = module
        section("Schedule", "schedule")
        section("Buffer assignment", "buffers")
        section("LLVM IR before optimization", "ir")
        section("LLVM IR after optimization", "optimized-ir")
        section("Assembly", "asm")
