"""What to ask of LLVM."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple

from compiler.toolchain import cpus
from compiler.toolchain.archs import ARCHS, HOST, Arch
from compiler.toolchain.cpus import Execution

NO_PASSES = "none"
_IMPLIED = {
    # A forced vector width would otherwise count as leave to reorder strict float sums.
    "-force-vector-": "-hints-allow-reordering=false",
    # GlobalISel is incomplete by design: what it cannot select goes to the usual selector.
    "-global-isel=": "-global-isel-abort=0",
}


@dataclass(frozen=True)
class LlvmOptions:
    opt: int = 3
    passes: str = ""  # as `opt -passes` takes them; empty for the level's own, or NO_PASSES
    arch: str = HOST.name
    cpu: str = HOST.cpus[0].name
    features: str = ""
    vector_bits: int = 0  # the length of scalable vectors, or on x86 the preferred vector width
    known_length: bool = False  # the compiler is told that length
    own_back_end: bool = True  # if the host cannot run the CPU's code, it is still made, to catch crashes
    flags: tuple[str, ...] = ()
    expose_poison: bool = False  # after the optimizer, a flag that does not hold changes the result

    @property
    def machine(self) -> Arch:
        return ARCHS[self.arch]

    @property
    def triple(self) -> str:
        return self.machine.triple

    @property
    def all_features(self) -> str:
        length = self.machine.length_feature if self.known_length and self.vector_bits else ""
        parts = (self.machine.base_features, length.format(bits=self.vector_bits), self.features)
        return ",".join(filter(None, parts))

    def pipeline(self, release: int) -> str:
        # Named by itself, instcombine aborts unless one sweep reaches a fixed point. That is a check
        # on LLVM's own tests, and no bug.
        plain = "instcombine<no-verify-fixpoint>" if release >= 18 else "instcombine"
        steps = [plain if step == "instcombine" else step for step in self.passes.split(",")]
        return ",".join(steps) or f"default<O{self.opt}>"

    @property
    def all_flags(self) -> tuple[str, ...]:
        implied = (flag for start, flag in _IMPLIED.items() if any(f.startswith(start) for f in self.flags))
        return (*self.flags, *implied)

    @property
    def execution(self) -> Execution:
        return cpus.execution(self.arch, self.cpu, self.features)

    def unoptimized(self) -> "LlvmOptions":
        """The back end at -O0, for the baseline CPU."""
        return replace(self, opt=0, cpu=self.machine.baseline(self.cpu).name, features="", flags=())

    def on_host(self) -> "LlvmOptions":
        return replace(
            self, arch=HOST.name, cpu=cpus.default_cpu(release=15).name, features="", vector_bits=0
        )


class Call(NamedTuple):
    """Run `entry` once on each frame, with pointers to these offsets in it."""

    entry: str
    offsets: tuple[int, ...]
    frame_bytes: int
    frames: bytes


def for_target(ir: str, options: LlvmOptions, data_layout: str) -> str:
    """Complete the emitter's IR. IR that has been through LLVM is complete already."""
    if "\ntarget triple" in ir:
        return ir
    attributes = "nounwind"
    if options.vector_bits and not options.machine.is_scalable:
        attributes += f' "prefer-vector-width"="{options.vector_bits}"'
    elif options.vector_bits and options.known_length:
        scale = options.vector_bits // options.machine.vscale_bits
        attributes += f" vscale_range({scale},{scale})"
    elif options.vector_bits and options.machine.vscale_range:
        attributes += f" {options.machine.vscale_range}"
    header = f'target datalayout = "{data_layout}"\ntarget triple = "{options.triple}"\n'
    return f"{header}\n{ir}\nattributes #0 = {{ {attributes} }}\n"


def passes_run(log: str) -> list[str]:
    """In order, as LLVM names them in its log under -opt-bisect-limit."""
    return re.findall(r"(?m)^BISECT: running pass \(\d+\) (.*?) on ", log)


PLAIN = LlvmOptions(opt=0, passes=NO_PASSES)
# The DAG combiner runs even at -O0, and all back ends share its bugs. But some code needs it to compile.
UNCOMBINED = replace(PLAIN, flags=("-combiner-disabled=true",))
