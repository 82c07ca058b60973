"""One record for each architecture: its CPUs, its ABI, and how its code is linked and run."""

import platform
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

ByteOrder = Literal["little", "big"]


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
    # Set for a CPU whose instruction set does not include the baseline's. It is then its own baseline.
    own_qemu_cpu: str = ""


class SystemCalls(NamedTuple):
    """Linux's numbers for them, and machine code for `system(a, b, c, number)`.

    It is machine code because the bundled LLVM assembles only for the host.
    """

    code: str
    read: int = 63
    write: int = 64
    brk: int = 214
    exit: int = 93


class Erratum(NamedTuple):
    """Instructions that qemu gets wrong."""

    mnemonics: str  # a regular expression
    fixed_in: tuple[int, ...] = (99,)


@dataclass(frozen=True)
class Arch:
    name: str  # as a triple may start, and as qemu's program ends
    back_end: str  # as LLVM's sources name it
    cpus: tuple[Cpu, ...]  # the baseline first; of those that the host runs, the last is its default
    usual_cpu: str  # the default on a host of another architecture
    system_calls: SystemCalls | None  # None for WebAssembly, which runs in wasmtime
    qemu_cpu: str = "max"  # for `qemu -cpu`, with {bits} and {bytes} for the length of a vector
    alias: str = ""  # another way to start a triple
    registered_as: str = ""  # in `llc --version`, if not by its name
    system: str = "unknown-linux-gnu"  # the rest of the triple
    pointer_bits: int = 64
    byte_order: ByteOrder = "little"
    vscale_bits: int = 0  # one unit of `vscale`, or 0 if vectors are not scalable
    vscale_range: str = ""  # the function attribute for scalable vectors of unknown length
    length_feature: str = ""  # the feature that states a known length of {bits}
    base_features: str = ""  # part of every build
    float_abis: tuple[str, ...] = ()  # soft and hard, where LLVM's default varies by release
    half_carrier: str = "half"  # the type in which conversion routines take and give 16-bit floats
    emulated_flags: str = ""  # all that qemu has, if it lacks some of what the CPUs need
    start_attributes: str = ""  # what `_start` needs in order to call compiled code
    oldest_lld: int = 14
    oldest_qemu: tuple[int, ...] = (7, 2)
    errata: tuple[Erratum, ...] = ()
    self_test: str = ""  # machine code for a function that returns 1, unless qemu has a known fault

    @property
    def triple(self) -> str:
        return f"{self.name}-{self.system}"

    @property
    def is_scalable(self) -> bool:
        return self.vscale_bits > 0

    def cpu(self, name: str) -> Cpu | None:
        return next((cpu for cpu in self.cpus if cpu.name == name), None)

    def baseline(self, name: str) -> Cpu:
        """The plainest CPU whose code can be linked with this one's."""
        cpu = self.cpu(name)
        return cpu if cpu and cpu.own_qemu_cpu else self.cpus[0]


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
    system_calls=SystemCalls("4889c8 0f05 c3", 0, 1, 12, 60),  # mov rax, rcx; syscall; ret
    alias="amd64",
    registered_as="x86-64",
    emulated_flags=f"{_V3} adx sse4a vaes",  # qemu has had AVX2 since 7.2, and has no AVX-512
    start_attributes='"stackrealign"',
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
    system_calls=SystemCalls("e80303aa 010000d4 c0035fd6"),  # mov x8, x3; svc #0; ret
    alias="arm64",
    vscale_bits=128,
    vscale_range="vscale_range(1,16)",
)
AARCH64_BE = replace(
    AARCH64,
    name="aarch64_be",
    cpus=AARCH64.cpus[:3],  # those without SVE
    usual_cpu="neoverse-n1",
    qemu_cpu="max",
    alias="",
    byte_order="big",
    vscale_bits=0,
)
RISCV64 = Arch(
    "riscv64",
    "RISCV",
    (
        Cpu("generic-rv64", "v", "+v", (256, 128, 512, 1024), swept=True),
        Cpu("generic-rv64", "v", "+v,+zba,+zbb,+zbs", (128, 256, 1024), swept=True),
    ),
    usual_cpu="generic-rv64",
    # Unless qemu fills agnostic lanes with ones, they keep their values, which hides a wrong policy.
    qemu_cpu="rv64,v=true,vlen={bits},vext_spec=v1.0,{zfh}=true,rvv_ta_all_1s=true,rvv_ma_all_1s=true",
    system_calls=SystemCalls("93880600 73000000 67800000"),  # mv a7, a3; ecall; ret
    vscale_bits=64,
    length_feature="+zvl{bits}b",
    base_features="+m,+a,+f,+d,+c,+zfh",  # with f16 converts, whose helpers' calling convention varies
    float_abis=("lp64", "lp64d"),
)
WASM32 = Arch(
    "wasm32",
    "WebAssembly",
    (Cpu("generic", features="+simd128", swept=True, common=True), Cpu("mvp", features="+simd128")),
    usual_cpu="generic",
    system_calls=None,
    system="unknown-unknown",
    pointer_bits=32,
    half_carrier="i16",
)
PPC64LE = Arch(
    "ppc64le",
    "PowerPC",
    (
        Cpu("pwr8", swept=True, common=True),
        Cpu("pwr9", "arch_3_00", swept=True, common=True),
        Cpu("pwr10", "arch_3_1", swept=True),
    ),
    usual_cpu="pwr10",
    system_calls=SystemCalls("7833c07c 02000044 2000804e", 3, 4, 45, 1),  # mr r0, r6; sc; blr
    qemu_cpu="power10",
    alias="powerpc64le",
    half_carrier="i16",
    oldest_qemu=(10, 0),  # under 7.2, more than half of all failures are qemu's
    errata=(Erratum("xststdcsp|xsm(?:ax|in)cdp"),),
)
S390X = Arch(
    "s390x",
    "SystemZ",
    (
        Cpu("z196", common=True),
        Cpu("z13", "vx", swept=True, common=True),
        Cpu("z14", "vx vxe", swept=True, common=True),
        Cpu("z15", "vx vxe vxe2", swept=True),
    ),
    usual_cpu="z15",
    system_calls=SystemCalls("b9040015 0a00 07fe", 3, 4, 45, 1),  # lgr r1, r5; svc 0; br r14
    registered_as="systemz",
    byte_order="big",
    oldest_lld=18,
)
LOONGARCH64 = Arch(
    "loongarch64",
    "LoongArch",
    (Cpu("generic-la64", "lsx", "+lsx", swept=True, common=True), Cpu("la464", "lsx lasx", swept=True)),
    usual_cpu="la464",
    system_calls=SystemCalls("eb001500 00002b00 2000004c"),  # move a7, a3; syscall 0; ret
    qemu_cpu="la464",
    base_features="+d",
    oldest_lld=18,
    oldest_qemu=(10, 0),
    # vldi vr1, 3073; vldi vr2, 1023; vbitsel.v vr0, vr2, vr1, vr2; vpickve2gr.d a0, vr0, 1; ret.
    # qemu 10.0.2 folds a select on a constant mask to the wrong operand.
    self_test="2180e173 e27fe073 4004110d 04f4ef72 2000004c",
)
MIPS64EL = Arch(
    "mips64el",
    "Mips",
    (
        Cpu("mips64r6", "msa", "+msa", swept=True, common=True),
        Cpu("mips64r5", "msa", "+msa", swept=True, own_qemu_cpu="Loongson-3A4000"),
    ),
    usual_cpu="mips64r6",
    # move v0, a3; syscall; jr ra; nop
    system_calls=SystemCalls("2510e000 0c000000 0900e003 00000000", 5000, 5001, 5012, 5058),
    qemu_cpu="I6400",
    system="unknown-linux-gnuabi64",
    base_features="+fp64",
    half_carrier="i16",
    # A function finds its globals from its own address in t9: bal .+8; nop; daddiu t9, ra, -8.
    start_attributes="prologue [3 x i32] [i32 u0x04110001, i32 0, i32 u0x67F9FFF8]",
)
ARCHS = {
    arch.name: arch
    for arch in (X86_64, AARCH64, RISCV64, WASM32, PPC64LE, S390X, LOONGARCH64, MIPS64EL, AARCH64_BE)
}
BACK_ENDS = list(dict.fromkeys(arch.back_end for arch in ARCHS.values()))
HOST = ARCHS[platform.machine()]
