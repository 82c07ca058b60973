"""Target triples, for objects that are to run on other systems than hunts do."""

import re
from dataclasses import dataclass

from compiler.errors import UserError
from compiler.toolchain.archs import ARCHS
from compiler.toolchain.options import LlvmOptions

_ALIASES = {arch.alias: name for name, arch in ARCHS.items()}


@dataclass(frozen=True)
class _ForTriple(LlvmOptions):
    wanted: str = ""

    @property
    def triple(self) -> str:
        return self.wanted


def arch_of(triple: str) -> str:
    if not re.fullmatch(r"[a-z0-9_]+(?:-[a-z0-9_.]+){1,3}", triple):
        raise UserError(f"{triple!r} is not a target triple, such as aarch64-unknown-linux-gnu")
    first = triple.partition("-")[0]
    if (arch := _ALIASES.get(first, first)) not in ARCHS:
        raise UserError(f"cannot compile for {first}; a triple starts with one of {', '.join(ARCHS)}")
    return arch


def with_triple(options: LlvmOptions, triple: str | None) -> LlvmOptions:
    if triple is None:
        return options
    # Not every way into LLVM fills in a missing vendor, and then "linux" would be taken for one.
    return _ForTriple(
        **vars(options), wanted=re.sub(r"^(\w+)-(linux|windows|darwin)", r"\1-unknown-\2", triple)
    )
