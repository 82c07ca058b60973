"""LLVM as a target."""

import difflib
import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from pathlib import Path
from random import Random
from typing import Any, ClassVar

from compiler.codegen import idioms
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
from fuzzer.targets.diagnosis import PLANTED, Diagnosis
from fuzzer.targets.llvm import blame, faults, matrix, report, reproducer, sampling
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.llvm.freedoms import FAST_MATH
from fuzzer.targets.llvm.grouping import LlvmGrouping
from fuzzer.targets.llvm.hlo_faults import HLO_FAULTS
from fuzzer.targets.llvm.profile import PROFILE
from fuzzer.targets.llvm.runner import LlvmRunner
from fuzzer.targets.llvm.settings import ALL, MACHINE, LlvmSettings, definite
from fuzzer.targets.replay import Stage
from fuzzer.targets.result import Result
from fuzzer.targets.settings import Values, with_tuples
from fuzzer.targets.target import Listing, Target
from fuzzer.targets.trial import Outcome, Trial

_HOW_IT_RAN = {
    Execution.NATIVE: "",
    Execution.EMULATED: "The code ran under {emulator}.",
    Execution.RETARGETED: (
        "This host cannot run that CPU's code, so the IR was optimized for that CPU and then compiled "
        "for the host."
    ),
}


@lru_cache(maxsize=32)
def _digest(path: Path, _size: int, _modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:8]


def _explained(complaint: str) -> str:
    if not (unknown := re.search(r"unknown (?:\w+ )?pass(?: name)? '(.*)'", complaint)):
        return f"does not take these settings: {complaint}"
    names = [re.sub(r".*\(|\)", "", name) for name in llvm_flags.PASSES]
    guess = "".join(f"; did you mean {name}?" for name in difflib.get_close_matches(unknown[1], names, 1))
    return f"has no pass {unknown[1]!r}{guess}"


class LlvmTarget(Target[LlvmSettings]):
    component, project, ir_suffix = "llvm", "LLVM", "ll"
    settings_type, grouping = LlvmSettings, LlvmGrouping()
    usage: ClassVar[tuple[str, ...]] = ("llvm", "llvm:RELEASE", "llvm:DIR")
    exported_names = reproducer.NAMES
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
        if installs.NEWEST not in installs.installed_releases():
            advice = (
                f"the newest; `conda create -n llvm -c conda-forge libllvm{installs.NEWEST}`, and activate it"
            )
            yield Listing(f"llvm:{installs.NEWEST}", "", advice)
        with closing(cls()) as bundled:
            for name, arch in ARCHS.items():
                abi = f"{arch.pointer_bits}-bit, {arch.byte_order}-endian"
                if arch is HOST:
                    yield Listing(f"--arch {name}", "native", f"{abi}, as {cpus.default_cpu().name}")
                elif obstacle := bundled._obstacle(name):
                    yield Listing(f"--arch {name}", "", obstacle)
                else:
                    emulator = cpus.emulator(name) if arch.system_calls else "wasmtime"
                    yield Listing(f"--arch {name}", "emulated", f"{abi}, by {emulator}")

    def _obstacle(self, arch: str) -> str:
        return self.runner.obstacle(
            LlvmSettings.of(matrix.default_machine({"arch": arch}, self.runner.release))
        )

    def _each_arch(self, pins: Values) -> list[Values]:
        """The pins; or for `--arch all`, one set for each architecture that can be built and run here."""
        if pins.get("arch") != ALL:
            return [pins]
        if "cpu" in pins or "features" in pins:
            raise UserError(
                "a CPU and its features belong to one architecture, so they cannot go with --arch all"
            )
        return [{**pins, "arch": name} for name in self.runner.install.archs if not self._obstacle(name)]

    @property
    def version(self) -> str:
        return self.runner.version

    @property
    def build(self) -> str:
        """A rebuild leaves a folder's version as it is, so its programs are hashed."""
        install = self.runner.install
        paths = [Path(install.folder, "bin", tool) for tool in ("opt", "llc") if install.has_tools]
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
        if pins.get("arch") == ALL and not self._each_arch(pins):
            raise UserError(f"{self.spec} has no back end whose code can run here")
        given, pins, runner = dict(definite(recorded or {})), definite(pins), self.runner
        if any(name in pins and pins[name] != given.get(name) for name in ("arch", "cpu")):
            given = {name: value for name, value in given.items() if name not in MACHINE}
        machine = matrix.default_machine({**given, **pins}, runner.release)
        settings = LlvmSettings.of({**machine, **given}).pinned(pins)
        if settings.arch not in runner.install.archs:
            raise UserError(f"{self.spec} was built without the {settings.arch} back end")
        for flag in settings.flags:
            is_taken = llvm_flags.spelt_for(flag, runner.known_flags)
            if not is_taken and llvm_flags.name_of(flag) not in runner.known_flags:
                raise UserError(f"LLVM {self.version} has no flag {flag}")
            if not is_taken or llvm_flags.is_misspelt(flag):
                raise UserError(f"LLVM would ignore the value in {flag}")
        settings = settings.spelt_for(runner.known_flags)
        if late := [name for name in settings.idioms if idioms.SINCE.get(name, 0) > runner.release]:
            raise UserError(f"the idiom {late[0]} needs LLVM {idioms.SINCE[late[0]]} or later")
        if settings.passes not in ("", NO_PASSES) and not runner.install.folder:
            raise UserError("the bundled LLVM cannot run single passes; use --target llvm:RELEASE")
        cpu = settings.machine.cpu(settings.cpu)
        is_from_our_tables = (
            cpu and cpu.since <= runner.release and not {"features", "flags", "passes"} & {*pins}
        )
        if not is_from_our_tables and (complaint := runner.complaint(settings.llvm)):
            raise UserError(f"LLVM {self.version} {_explained(complaint)}")
        return settings

    def adapt(self, recorded: Values) -> LlvmSettings:
        runner, values = self.runner, dict[str, Any]()
        wanted = super().adapt(recorded).spelt_for(runner.known_flags)
        if wanted.passes not in ("", NO_PASSES) and not runner.takes_passes(wanted.passes):
            values["passes"] = ""
        if (cpu := wanted.machine.cpu(wanted.cpu)) and cpu.since > runner.release:
            values["cpu"] = cpu.stand_in
        return sampling.supported(runner, wanted.updated(values), {})

    def unmet(self, recorded: Values) -> Values:
        """A flag that is only spelt differently is met."""
        flags = with_tuples(recorded).get("flags", ())
        spelt = tuple(llvm_flags.spelt_for(flag, self.runner.known_flags) or flag for flag in flags)
        return super().unmet({**recorded, "flags": spelt})

    def _sweep(self, pins: Values, own: Sequence[Values]) -> list[LlvmSettings]:
        runner = self.runner
        swept = (
            sampling.supported(runner, settings, pins).spelt_for(runner.known_flags)
            for each in self._each_arch(pins)
            for settings in matrix.matrix(self.resolve(each), each, runner.release, own)
        )
        return list(dict.fromkeys(swept))

    def matrix(self, pins: Values) -> list[LlvmSettings]:
        return self._sweep(pins, ())

    def matrix_for(self, module: Module, pins: Values) -> list[LlvmSettings]:
        return self._sweep(pins, matrix.called_for(module))

    def sample(self, rng: Random, pins: Values) -> list[LlvmSettings]:
        return sampling.sample(self.runner, rng, self._each_arch(pins))

    def tailor(self, rng: Random, pins: Values, module: Module, sampled: Sequence[Any]) -> list[LlvmSettings]:
        return sampling.tailor(self.runner, rng, pins, module, sampled)

    def batch_size(self, settings: LlvmSettings) -> int:
        starts_programs = self.runner.uses_tools or settings.execution is Execution.EMULATED
        return 32 if starts_programs else 16

    def require_runnable(self, settings: LlvmSettings) -> None:
        self.runner.require_runnable(settings)

    def how_it_ran(self, settings: LlvmSettings) -> str:
        qemu = f"emulation (qemu-user {cpus.dotted(cpus.qemu_version(settings.arch))})"
        return _HOW_IT_RAN[settings.execution].format(
            emulator=qemu if settings.machine.system_calls else "wasmtime"
        )

    def attribute(self, failure: Result[LlvmSettings], expectation: Expectation) -> Result[LlvmSettings]:
        return blame.attribute(self.runner, failure, expectation)

    def stages(self, trial: Trial[LlvmSettings]) -> list[Stage]:
        return blame.stages(self.runner, trial)

    def blame(self, failure: Result[LlvmSettings]) -> Blame:
        return blame.blame(self.runner, failure)

    @classmethod
    def report_sections(cls, d: Diagnosis) -> list[str]:
        return report.sections(d)

    @classmethod
    def reproducer(cls, d: Diagnosis, trial: Trial[LlvmSettings]) -> dict[str, str]:
        return reproducer.files(d, trial)

    def reproducer_command(self) -> list[str]:
        install = self.runner.install
        where = install.folder if install.has_tools else install.library
        return ["env", f"PYTHON={sys.executable}", "./run.sh", where] if where else []

    @classmethod
    def special_flags(cls, settings: LlvmSettings) -> list[str]:
        """`passes=none` is only `llc` without `opt`."""
        pipeline = [] if settings.passes in ("", NO_PASSES) else [f"-passes={settings.passes}"]
        return [*pipeline, *settings.flags]


class PlantedTarget(LlvmTarget):
    """The bundled LLVM with deliberate faults, which test the fuzzer."""

    FAULTS = (*faults.FAULTS, faults.ABORT, faults.HANG, *HLO_FAULTS)
    usage, case_argument = ("planted:NAME",), r"(?:{0})(?:\+(?:{0}))*".format("|".join(FAULTS))

    def __init__(self, argument: str = "") -> None:
        if unknown := [name for name in argument.split("+") if name not in self.FAULTS]:
            raise UserError(f"there is no planted fault {unknown[0]!r}; there are {', '.join(self.FAULTS)}")
        super().__init__(planted=argument.split("+"))
        self.spec = self.name = PLANTED + argument

    @classmethod
    def installed(cls) -> list[str]:
        return []

    @classmethod
    def listings(cls) -> Iterator[Listing]:
        yield Listing("planted:NAME", "built in", ", ".join(cls.FAULTS))
