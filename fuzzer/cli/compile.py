"""`compile`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from fuzzer.cli import options as o


def compile_(
    file: o.File,
    emit: Annotated[
        str,
        Option(
            metavar="STAGE",
            help="hlo, hlo:PASS, optimized-hlo, buffers, ir, checked-ir, optimized-ir, asm or object.",
        ),
    ] = "asm",
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write here, in place of standard output.")
    ] = None,
    target: o.TargetName = None,
    module: o.ModuleNumber = None,
    opt: o.Opt = None,
    arch: o.Arch = None,
    cpu: o.Cpu = None,
    features: o.Features = None,
    flags: o.Flags = None,
    assignments: o.Assignments = None,
) -> None:
    """Show one stage of a compilation."""
    from fuzzer.case import load_case
    from fuzzer.files import write_atomically
    from fuzzer.stages import stage

    data = stage(
        load_case(file, None, module), emit, target, o.pins_from(opt, arch, cpu, features, flags, assignments)
    )
    if output:
        write_atomically(output, data)
    else:
        sys.stdout.buffer.write(data)
