"""Turns IR for another machine into IR that the host can run, where that keeps its meaning."""

import re

from compiler.toolchain.options import LlvmOptions

_SCALABLE = re.compile(r"<vscale x (\d+) x ")
_PART = re.compile(
    r"(call [^\n@]*@llvm\.(?:experimental\.)?vector\.(?:extract\.nxv|insert\.nxv\w+\.nxv)[^\n]*, i64 )(\d+)\)"
)


def for_host(ir: str, options: LlvmOptions) -> str | None:
    """Scalable vectors get the length that they had when the case ran."""
    if re.search(r"@llvm\.(?:x86|aarch64|riscv)\.", ir):
        return None
    scale = (options.vector_bits or 128) // (128 if options.arch == "aarch64" else 64)
    ir = _PART.sub(lambda m: f"{m[1]}{int(m[2]) * scale})", ir)
    ir = _SCALABLE.sub(lambda m: f"<{int(m[1]) * scale} x ", ir)
    ir = re.sub(r"\.nxv(\d+)", lambda m: f".v{int(m[1]) * scale}", ir)
    ir = re.sub(
        r"= (?:tail )?call (?:[a-z]+(?:\([^)]*\))? )*(i\d+) @llvm\.vscale\.\w+\(\).*",
        rf"= add \1 0, {scale}",
        ir,
    )
    ir = re.sub(r'vscale_range\([^)]*\)|"(?:prefer-vector-width|target-cpu|target-features)"="[^"]*"', "", ir)
    ir = (
        "\n".join(dict.fromkeys(re.findall(r"(?m)^declare .*", ir)))
        + "\n"
        + re.sub(r"(?m)^declare .*", "", ir)
    )
    return re.sub(r"(?m)^(?:target (?:triple|datalayout)|source_filename) .*", "", ir)
