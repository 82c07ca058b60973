"""LLVM as a target."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import Any, ClassVar

from compiler.errors import UserError
from compiler.hlo.ir import Module
from compiler.toolchain import cpus, installs
from compiler.toolchain.archs import ARCHS, HOST
from compiler.toolchain.cpus import Execution
from compiler.toolchain.installs import Install
from compiler.toolchain.options import NO_PASSES
from fuzzer.generate.policy import Scope
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.judge import Expectation
from fuzzer.targets.blame import Blame
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.llvm import blame, faults, matrix, reproducer, sampling
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.llvm.grouping import LlvmGrouping
from fuzzer.targets.llvm.hlo_faults import HLO_FAULTS
from fuzzer.targets.llvm.profile import PROFILE
from fuzzer.targets.llvm.runner import STYLE_PROBES, LlvmRunner
from fuzzer.targets.llvm.settings import MACHINE, LlvmSettings
from fuzzer.targets.replay import Stage
from fuzzer.targets.result import Result
from fuzzer.targets.settings import Values
from fuzzer.targets.target import Listing, Target
from fuzzer.targets.trial import Outcome, Trial

_HOW_IT_RAN = {
    Execution.NATIVE: "",
    Execution.EMULATED: "The code ran under emulation (qemu-user).",
    Execution.RETARGETED: (
        "This host cannot run that CPU's code, so the IR was optimized for that CPU and then compiled "
        "for the host."
    ),
}


@lru_cache(maxsize=32)
def _digest(path: Path, _size: int, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:8]


class LlvmTarget(Target[LlvmSettings]):
    component, project, ir_suffix = "llvm", "LLVM", "ll"
    settings_type, grouping = LlvmSettings, LlvmGrouping()
    usage: ClassVar[tuple[str, ...]] = ("llvm", "llvm:RELEASE", "llvm:DIR")
    exported_names = "before.ll after.ll after.s input.ll driver.c driver.ll poison.sed run.sh".split()
    case_argument = "[0-9]{0,3}"

    def __init__(self, argument: str = "", planted: Sequence[str] = ()) -> None:
        super().__init__()
        install, self.origin = Install(), "bundled with llvmlite"
        if argument:
            is_release, folder = re.fullmatch("[0-9]{1,9}", argument), Path(argument).expanduser().resolve()
            install = installs.find_release(int(argument)) if is_release else installs.inspect(folder)
            self.spec, self.name = f"llvm:{argument if is_release else folder}", f"llvm:{install.release}"
            self.origin = "libLLVM" if install.library else "opt and llc"
        self.runner = LlvmRunner(install, planted)
        self.sandboxes = list({self.runner.sandbox, self.runner.bundled.sandbox})

    @classmethod
    def installed(cls) -> list[str]:
        return ["llvm", *(f"llvm:{release}" for release in installs.installed_releases())]

    @classmethod
    def listings(cls) -> Iterator[Listing]:
        for name, arch in ARCHS.items():
            abi = f"{arch.pointer_bits}-bit, {arch.byte_order}-endian"
            if arch is HOST:
                yield Listing(f"--arch {name}", "native", f"{abi}, as {cpus.default_cpu().name}")
            elif cpus.can_emulate(name):
                yield Listing(f"--arch {name}", "emulated", f"{abi}, by {cpus.emulator(name)}")
            else:
                yield Listing(f"--arch {name}", "", "needs qemu and lld; try `apt install qemu-user lld`")

    @property
    def version(self) -> str:
        return self.runner.version

    @property
    def build(self) -> str:
        """A rebuild leaves a folder's version as it is, so its programs are hashed."""
        install = self.runner.install
        paths = [Path(install.folder, "bin", tool) for tool in ("opt", "llc") if install.folder]
        paths += [Path(install.library)] if install.library else []
        return " ".join([self.version, *(_digest(p, p.stat().st_size, p.stat().st_mtime_ns) for p in paths)])

    def run(self, trials: Sequence[Trial], fresh: bool = False, patience: float = 1) -> list[Outcome]:
        return self.runner.run(trials, fresh, patience)

    def freedoms(self, settings: LlvmSettings) -> Freedoms:
        return FAST_MATH[settings.fast_math]

    def scope(self, settings: LlvmSettings) -> Scope:
        return Scope(PROFILE, self.freedoms(settings))

    def resolve(self, pins: Values, recorded: Values | None = None) -> LlvmSettings:
        LlvmSettings.of(pins)
        given, runner = dict(recorded or {}), self.runner
        if any(name in pins and pins[name] != given.get(name) for name in ("arch", "cpu")):
            given = {name: value for name, value in given.items() if name not in MACHINE}
        machine = matrix.default_machine({**given, **pins}, runner.release)
        settings = LlvmSettings.of({**machine, **given}).pinned(pins)
        if settings.arch not in runner.install.archs:
            raise UserError(f"{self.spec} was built without the {settings.arch} back end")
        for flag in settings.flags:
            if llvm_flags.name_of(flag) not in runner.flag_names:
                raise UserError(f"LLVM {self.version} has no flag {flag.partition('=')[0]}")
            if llvm_flags.is_misspelt(flag):
                raise UserError(f"LLVM would ignore the value in {flag}")
        if settings.passes not in ("", NO_PASSES) and not runner.install.folder:
            raise UserError("the bundled LLVM cannot run single passes; use --target llvm:RELEASE")
        cpu = settings.machine.cpu(settings.cpu)
        is_from_our_tables = (
            cpu and cpu.since <= runner.release and not {"features", "flags", "passes"} & {*pins}
        )
        if not is_from_our_tables and (complaint := runner.complaint(settings.llvm)):
            raise UserError(f"LLVM {self.version} does not take these settings: {complaint}")
        return settings

    def adapt(self, recorded: Values) -> LlvmSettings:
        wanted, runner = super().adapt(recorded), self.runner
        values: dict[str, Any] = {
            name: getattr(wanted, name) and runner.takes_style(name, wanted.machine) for name in STYLE_PROBES
        }
        values["flags"] = tuple(
            flag for flag in wanted.flags if llvm_flags.name_of(flag) in runner.flag_names
        )
        if wanted.passes not in ("", NO_PASSES) and not runner.takes_passes(wanted.passes):
            values["passes"] = ""
        if (cpu := wanted.machine.cpu(wanted.cpu)) and cpu.since > runner.release:
            values["cpu"] = cpu.stand_in
        return wanted.updated(values)

    def matrix(self, pins: Values) -> list[LlvmSettings]:
        return matrix.matrix(self.resolve(pins), pins, self.runner.release)

    def sample(self, rng: Random, pins: Values) -> list[LlvmSettings]:
        return sampling.sample(self.runner, rng, pins)

    def tailor(self, rng: Random, pins: Values, module: Module, sampled: Sequence[Any]) -> list[LlvmSettings]:
        return sampling.tailor(self.runner, rng, pins, module, sampled)

    def batch_size(self, settings: LlvmSettings) -> int:
        starts_programs = self.runner.uses_tools or settings.execution is Execution.EMULATED
        return 32 if starts_programs else 16

    def require_runnable(self, settings: LlvmSettings) -> None:
        self.runner.require_runnable(settings)

    def how_it_ran(self, settings: LlvmSettings) -> str:
        return _HOW_IT_RAN[settings.execution]

    def attribute(self, failure: Result[LlvmSettings], expectation: Expectation) -> Result[LlvmSettings]:
        return blame.attribute(self.runner, failure, expectation)

    def stages(self, trial: Trial[LlvmSettings]) -> list[Stage]:
        return blame.stages(self.runner, trial)

    def blame(self, failure: Result[LlvmSettings]) -> Blame:
        return blame.blame(self.runner, failure)

    @classmethod
    def report_sections(cls, d: Diagnosis) -> list[str]:
        return reproducer.report_sections(d)

    @classmethod
    def reproducer(cls, d: Diagnosis, trial: Trial[LlvmSettings]) -> dict[str, str]:
        return reproducer.files(d, trial)


class PlantedTarget(LlvmTarget):
    """The bundled LLVM with deliberate faults, which test the fuzzer."""

    FAULTS = (*faults.FAULTS, faults.ABORT, faults.HANG, *HLO_FAULTS)
    usage, case_argument = ("planted:NAME",), r"(?:{0})(?:\+(?:{0}))*".format("|".join(FAULTS))

    def __init__(self, argument: str = "") -> None:
        if unknown := [name for name in argument.split("+") if name not in self.FAULTS]:
            raise UserError(f"there is no planted fault {unknown[0]!r}; there are {', '.join(self.FAULTS)}")
        super().__init__(planted=argument.split("+"))
        self.spec = self.name = f"planted:{argument}"

    @classmethod
    def installed(cls) -> list[str]:
        return []

    @classmethod
    def listings(cls) -> Iterator[Listing]:
        yield Listing("planted:NAME", "built in", ", ".join(cls.FAULTS))
