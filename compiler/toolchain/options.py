"""What to ask of LLVM."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from compiler.toolchain import cpus
from compiler.toolchain.cpus import HOST_ARCH, Execution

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
    arch: str = HOST_ARCH
    cpu: str = cpus.BASELINE[HOST_ARCH]
    features: str = ""
    vector_bits: int = 0  # the length of scalable vectors, or on x86 the preferred vector width
    known_length: bool = False  # the compiler is told that length
    own_back_end: bool = True  # if the host cannot run the CPU's code, it is still made, to catch crashes
    flags: tuple[str, ...] = ()
    expose_poison: bool = False  # after the optimizer, a flag that does not hold changes the result

    @property
    def triple(self) -> str:
        return f"{self.arch}-unknown-linux-gnu"

    @property
    def all_features(self) -> str:
        base = [cpus.RISCV_BASE] if self.arch == "riscv64" else []
        if base and self.known_length and self.vector_bits:
            base.append(f"+zvl{self.vector_bits}b")
        return ",".join([*base, self.features]).strip(",")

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

    def on_host(self) -> "LlvmOptions":
        host = cpus.default_cpu(HOST_ARCH, 15)
        return replace(self, arch=HOST_ARCH, cpu=host.name, features="", vector_bits=0)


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
    if options.vector_bits and options.arch == "x86_64":
        attributes += f' "prefer-vector-width"="{options.vector_bits}"'
    elif options.vector_bits and options.known_length:
        scale = options.vector_bits // (128 if options.arch == "aarch64" else 64)
        attributes += f" vscale_range({scale},{scale})"
    elif options.vector_bits and options.arch == "aarch64":
        attributes += " vscale_range(1,16)"
    header = f'target datalayout = "{data_layout}"\ntarget triple = "{options.triple}"\n'
    return f"{header}\n{ir}\nattributes #0 = {{ {attributes} }}\n"
