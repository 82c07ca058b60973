"""`compile`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fuzzer.cli import options as o

_STAGES = "hlo, hlo:PASS, optimized-hlo, schedule, buffers, ir, checked-ir, optimized-ir, asm or object"


def _flag(name: str, help_: str, metavar: str | None = None) -> Any:
    """Under tfcompile's spelling, whose underscores Typer would turn into dashes."""
    return Option(f"--{name}", help=help_, metavar=metavar)


def compile_(
    file: Annotated[Path | None, Argument(help="An HLO file, a case, or text with a module in it.")] = None,
    emit: Annotated[str | None, _flag("emit", f"{_STAGES}. Without --cpp_class, asm.", "STAGE")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write the stage here, in place of standard output.")
    ] = None,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Log every stage to standard error.")] = False,
    cpp_class: Annotated[str | None, _flag("cpp_class", "Build a class, such as foo::Bar.", "NAME")] = None,
    header: Annotated[Path | None, _flag("out_header", "The class's header. By default out.h.")] = None,
    code: Annotated[Path | None, _flag("out_function_object", "Its object. By default out_model.o.")] = None,
    entry_point: Annotated[
        str | None, _flag("entry_point", "The object's symbol. By default made from the class.", "NAME")
    ] = None,
    name_to_index: Annotated[bool, _flag("gen_name_to_index", "Let the class look names up.")] = False,
    program_shape: Annotated[bool, _flag("gen_program_shape", "Let the class give its shapes.")] = False,
    profile: Annotated[bool, _flag("xla_hlo_profile", "Time each instruction.")] = False,
    graph: Annotated[Path | None, _flag("graph", "A TensorFlow GraphDef, in place of FILE.")] = None,
    config: Annotated[Path | None, _flag("config", "The graph's feeds and fetches.")] = None,
    checkpoint: Annotated[Path | None, _flag("checkpoint", "The values of the graph's variables.")] = None,
    saver: Annotated[Path | None, _flag("saver", "The SaverDef that restores the checkpoint.")] = None,
    triple: Annotated[str | None, _flag("target_triple", "Such as aarch64-linux-gnu.", "TRIPLE")] = None,
    cpu: Annotated[
        str | None, Option("--cpu", "--target_cpu", help="The CPU, by LLVM's name for it.")
    ] = None,
    features: Annotated[
        str | None, Option("--features", "--target_features", help="CPU features, such as +avx2,-fma.")
    ] = None,
    target: o.TargetName = None,
    module: o.ModuleNumber = None,
    opt: o.Opt = None,
    arch: o.Arch = None,
    flags: o.Flags = None,
    assignments: o.Assignments = None,
) -> None:
    """Show one stage of a compilation, or build an object file and a C++ class."""
    from fuzzer.targets.aot.request import ClassFlags, CompileRequest, Source, compile_request

    request = CompileRequest(
        Source(file, module, graph, config, checkpoint, saver),
        ClassFlags(cpp_class, header, code, entry_point, name_to_index, program_shape, profile),
        o.pins_from(opt, arch, cpu or None, features, flags, assignments),
        target,
        triple,
        emit,
        output,
    )
    sys.stdout.buffer.write(compile_request(request, partial(print, file=sys.stderr) if verbose else None))
