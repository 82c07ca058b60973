"""Reads the files that XLA dumps after each pass."""

import re
from pathlib import Path

from compiler.errors import UserError
from compiler.hlo import pasted
from fuzzer.targets.replay import INPUT, Stage

# module_0003.jit_f.0012.PIPELINE.after_PASS.before_PASS.txt, and the two that frame them
_DUMP = re.compile(
    r"(module_\d+)\..*?(?:\.(\d{4,})\..*?\.after_(.*)\.before_.*|(before|after)_optimizations)\.txt"
)


def dumped_stages(folder: Path, number: int | None = None) -> list[Stage]:
    """From a folder written with --xla_dump_to and --xla_dump_hlo_pass_re=.*"""
    modules: dict[str, list[tuple[int, str, Path]]] = {}
    for path in sorted(folder.iterdir()):
        if match := _DUMP.fullmatch(path.name):
            module, step, name, frame = match.groups()
            place = int(step) if step else -1 if frame == "before" else 1 << 30
            modules.setdefault(module, []).append(
                (place, name or (INPUT if frame == "before" else "final"), path)
            )
    if not modules:
        raise UserError(
            f"{folder} holds no XLA dumps; write them with XLA_FLAGS='--xla_dump_to={folder} "
            "--xla_dump_hlo_pass_re=.*'"
        )
    is_chosen = len(modules) == 1 if number is None else 1 <= abs(number) <= len(modules)
    if not is_chosen:
        names = ", ".join(".".join(files[0][2].name.split(".")[:2]) for files in list(modules.values())[:12])
        raise UserError(
            f"{folder} holds {len(modules)} modules ({names}); pick one with --module 1 to {len(modules)}"
        )
    files = list(modules.values())[number - 1 if number and number > 0 else number or 0]
    return [Stage(name, pasted.read_text(path)) for _, name, path in sorted(files)]
