"""One record for each architecture: its CPUs, its ABI, and how its code is linked and run."""

import platform
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Cpu:
    name: str
    needs: str = ""  # the flags that the kernel must list for the code to run natively
    features: str = ""
    vector_bits: tuple[int, ...] = (0,)  # see LlvmOptions.vector_bits
    since: int = 15  # the first LLVM release that knows it
    stand_in: str = ""  # the CPU to use on a release before that
    swept: bool = False  # `check` tries it
    common: bool = False  # a reduced case may be moved to it


@dataclass(frozen=True)
class Arch:
    name: str  # as a triple starts
    back_end: str  # as LLVM's sources name it
    cpus: tuple[Cpu, ...]  # the baseline first; of those that the host runs, the last is its default
    usual_cpu: str  # the default on a host of another architecture
    qemu_cpu: str  # for `qemu -cpu`, with {bits} and {bytes} for the length of a vector
    # Machine code for `system(six arguments, number, number)`. The bundled LLVM assembles only for the host.
    system_call: str
    system_numbers: tuple[int, int, int, int] = (63, 64, 222, 93)  # read, write, mmap and exit
    alias: str = ""  # another way to start a triple
    pointer_bits: int = 64
    byte_order: Literal["little", "big"] = "little"
    vscale_bits: int = 0  # one unit of `vscale`, or 0 if vectors are not scalable
    vscale_range: str = ""  # the function attribute for scalable vectors of unknown length
    length_feature: str = ""  # the feature that states a known length of {bits}
    base_features: str = ""  # part of every build
    float_abis: tuple[str, ...] = ()  # soft and hard, where LLVM's default varies by release
    emulated_flags: str = ""  # all that qemu has, if it lacks some of what the CPUs need
    start_attributes: str = ""  # what `_start` needs in order to call compiled code
    calls_half_helpers: bool = False  # f16 converts may become calls to `helpers.py`

    @property
    def triple(self) -> str:
        return f"{self.name}-unknown-linux-gnu"

    @property
    def is_scalable(self) -> bool:
        return self.vscale_bits > 0

    def cpu(self, name: str) -> Cpu | None:
        return next((cpu for cpu in self.cpus if cpu.name == name), None)


_V2 = "ssse3 sse4_1 sse4_2 popcnt cx16"
_V3 = f"{_V2} avx avx2 bmi1 bmi2 f16c fma abm movbe"
_V4 = f"{_V3} avx512f avx512bw avx512cd avx512dq avx512vl"
_ICELAKE = f"{_V4} avx512vbmi avx512_vbmi2 avx512_vnni avx512_bitalg avx512_vpopcntdq avx512ifma gfni"

X86_64 = Arch(
    "x86_64",
    "X86",
    (
        Cpu("x86-64", swept=True, common=True),
        Cpu("x86-64-v2", _V2, common=True),
        Cpu("sandybridge", f"{_V2} avx"),
        Cpu("x86-64-v3", _V3),
        Cpu("haswell", _V3, swept=True, common=True),
        Cpu("skylake", f"{_V3} adx"),
        Cpu("alderlake", f"{_V3} adx gfni avx_vnni"),
        Cpu("znver3", f"{_V3} adx sse4a vaes"),
        Cpu("x86-64-v4", _V4, vector_bits=(0, 512), swept=True, common=True),
        Cpu("skylake-avx512", _V4, vector_bits=(0, 512)),
        Cpu("sapphirerapids", f"{_ICELAKE} avx512_fp16 avx512_bf16 avx_vnni", vector_bits=(0, 512)),
        Cpu("znver4", f"{_ICELAKE} avx512_bf16 sse4a", since=16, stand_in="skylake-avx512"),
    ),
    usual_cpu="haswell",
    qemu_cpu="max",
    system_call="4989ca 488b442408 0f05 c3",  # mov r10, rcx; mov rax, [rsp + 8]; syscall; ret
    system_numbers=(0, 1, 9, 60),
    alias="amd64",
    emulated_flags=f"{_V3} adx sse4a vaes",  # qemu has had AVX2 since 7.2, and has no AVX-512
    start_attributes='"stackrealign"',
    calls_half_helpers=True,
)
AARCH64 = Arch(
    "aarch64",
    "AArch64",
    (
        Cpu("generic", swept=True, common=True),
        Cpu("neoverse-n1", "asimddp asimdhp asimdrdm"),
        Cpu("apple-m1", "asimddp asimdhp asimdrdm asimdfhm sha3 fcma frint"),
        Cpu("a64fx", "sve", vector_bits=(512,)),
        Cpu("neoverse-v1", "sve i8mm bf16", vector_bits=(256, 128, 512, 1024), swept=True, common=True),
        Cpu("neoverse-v2", "sve2 i8mm bf16", "", (128, 256, 512), 16, stand_in="neoverse-v1", swept=True),
    ),
    usual_cpu="neoverse-v1",
    qemu_cpu="max,sve-default-vector-length={bytes}",
    system_call="e80306aa 010000d4 c0035fd6",  # mov x8, x6; svc #0; ret
    alias="arm64",
    vscale_bits=128,
    vscale_range="vscale_range(1,16)",
)
RISCV64 = Arch(
    "riscv64",
    "RISCV",
    (
        Cpu("generic-rv64", "v", "+v", (256, 128, 512, 1024), swept=True),
        Cpu("generic-rv64", "v", "+v,+zba,+zbb,+zbs", (128, 256, 1024), swept=True),
    ),
    usual_cpu="generic-rv64",
    qemu_cpu="rv64,v=true,vlen={bits},vext_spec=v1.0,{zfh}=true",
    system_call="73000000 67800000",  # ecall; ret
    vscale_bits=64,
    length_feature="+zvl{bits}b",
    base_features="+m,+a,+f,+d,+c,+zfh",  # with f16 converts, whose helpers' calling convention varies
    float_abis=("lp64", "lp64d"),
)
ARCHS = {arch.name: arch for arch in (X86_64, AARCH64, RISCV64)}
HOST = ARCHS[platform.machine()]
