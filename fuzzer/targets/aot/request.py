"""What `fuzz compile` does: read HLO or a graph, then write one stage, or an object and its header."""

from dataclasses import dataclass
from pathlib import Path

from compiler.aot.header import Interface, write_header
from compiler.aot.names import CppClass, Names
from compiler.errors import UserError
from fuzzer.case.case import Case, load_case
from fuzzer.case.files import write_together
from fuzzer.targets.aot.stages import Compilation, Log
from fuzzer.targets.settings import Values
from fuzzer.targets.stablehlo.converter import converter_for


@dataclass(frozen=True)
class Source:
    file: Path | None = None
    module: int | None = None
    graph: Path | None = None
    config: Path | None = None
    checkpoint: Path | None = None
    saver: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.file) == bool(self.graph):
            raise UserError("give either an HLO file, or --graph with --config")
        if self.graph and not self.config:
            raise UserError("--graph needs --config, which lists its feeds and fetches")
        if self.file and (self.config or self.checkpoint or self.saver):
            raise UserError("--config, --checkpoint and --saver go with --graph, not with an HLO file")

    def load(self, log: Log | None) -> tuple[Case, Names]:
        if self.file:
            case = load_case(self.file, None, self.module, converter_for(None))
            return case, Names.of(case.module)
        from compiler.aot.graphs.lowering import lower_graph

        assert self.graph and self.config
        module, names = lower_graph(
            self.graph, self.config, self.checkpoint, self.saver, log or (lambda _: None)
        )
        return Case(module), names


@dataclass(frozen=True)
class ClassFlags:
    """tfcompile's flags about the class, under its names."""

    cpp_class: str | None = None
    out_header: Path | None = None
    out_function_object: Path | None = None
    entry_point: str | None = None
    gen_name_to_index: bool = False
    gen_program_shape: bool = False
    xla_hlo_profile: bool = False

    def interface(self) -> Interface | None:
        if self.cpp_class is not None:
            cpp_class = CppClass.parse(self.cpp_class, self.entry_point)
            return Interface(cpp_class, self.gen_name_to_index, self.gen_program_shape, self.xla_hlo_profile)
        if given := [name for name, value in vars(self).items() if value]:
            raise UserError(f"--{given[0]} needs --cpp_class, such as --cpp_class foo::bar::MatMulComp")
        return None


@dataclass(frozen=True)
class CompileRequest:
    source: Source
    flags: ClassFlags
    pins: Values
    spec: str | None = None
    triple: str | None = None
    stage: str | None = None
    output: Path | None = None  # of the stage

    @property
    def class_files(self) -> list[Path]:
        """The header and the object, unless only a stage is asked for."""
        header, code = self.flags.out_header, self.flags.out_function_object
        if self.flags.cpp_class is None or (self.stage and not header and not code):
            return []
        return [header or Path("out.h"), code or Path("out_model.o")]


def _require_apart(source: Source, outputs: list[Path]) -> None:
    seen = {path.resolve(): "an input" for path in vars(source).values() if isinstance(path, Path)}
    for path in outputs:
        if path.resolve() in seen and not path.is_char_device():
            raise UserError(f"cannot write {path}: it is also {seen[path.resolve()]}")
        seen[path.resolve()] = "another output"


def build_class(compilation: Compilation, names: Names) -> tuple[bytes, bytes]:
    """The header and the object."""
    assert compilation.interface
    code = compilation.stage("object")
    return write_header(
        compilation.emitted, compilation.interface, names, compilation.built_with
    ).encode(), code


def compile_request(request: CompileRequest, log: Log | None = None) -> bytes:
    """Gives what is for standard output. No file is written until all of them are ready."""
    interface, paths = request.flags.interface(), request.class_files
    stage = request.stage or (None if paths else "asm")
    if request.output and not stage:
        raise UserError("--output goes with --emit; a class goes to --out_header and --out_function_object")
    _require_apart(request.source, [*paths, request.output] if request.output else paths)
    case, names = request.source.load(log)
    compilation = Compilation(case, request.spec, request.pins, request.triple, interface)
    if log:
        compilation.narrate(log)
    shown = compilation.stage(stage) if stage else b""
    files = dict(zip(paths, build_class(compilation, names), strict=True)) if paths else {}
    if request.output:
        files[request.output], shown = shown, b""
    write_together(files)
    if log:
        log("\n".join([*(f"Wrote {path}" for path in files), "Compilation finished"]))
    return shown
