"""Compilation and execution traces, in the protobuf messages of XLA's mlir_replay."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError

from compiler.errors import UserError
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.types import PRED, Array, type_of
from compiler.interpreter import Interpreter, reductions
from compiler.interpreter.context import Value
from compiler.interpreter.conversion import widen
from fuzzer.case.replacing import write_new
from fuzzer.targets.replay import Stage

COMPILATION = "compilation.trace.pb"
_REGIONS = 1000  # recorded for one instruction; a long loop's later iterations are left out
_KINDS = ("UNKNOWN", "INTEGRAL", "UNSIGNED", "FLOAT", "COMPLEX", "TUPLE")
# traces.proto, as `make protos` compiles it. Unlike generated Python, it suits every release of protobuf.
_DESCRIPTORS = descriptor_pb2.FileDescriptorSet.FromString(Path(__file__).with_suffix(".binpb").read_bytes())
_MESSAGES = message_factory.GetMessages(_DESCRIPTORS.file)


def message(name: str) -> Any:
    return _MESSAGES[f"mlir.interpreter.{name}"]()


def _record(traced: Any, value: Value) -> None:
    """A reducer is applied to many elements at once, and its values then have that extra axis."""
    if type(value) is tuple:
        traced.element_type = "TUPLE"
        for part in value:
            _record(traced.tuple_elements.add(), part)
        return
    x = value[0, ...] if len(value) == 1 else value
    type_, flat = type_of(x), widen(x).flatten()
    traced.shape.extend(x.shape)
    traced.is_scalar, traced.bit_width = not x.shape, type_.component.bits
    if type_.is_inexact:
        traced.element_type = "COMPLEX" if type_.is_complex else "FLOAT"
        (traced.floats if traced.bit_width == 32 else traced.doubles).extend(
            flat.view(flat.real.dtype).tolist()
        )
    else:
        traced.element_type = "INTEGRAL" if type_.is_signed else "UNSIGNED"
        (traced.ints if type_.is_signed or type_ is PRED else traced.uints).extend(map(int, flat.tolist()))


def read_value(traced: Any) -> Value:
    """The values, in the numpy type of their kind and width; narrow floats come back as f64."""
    kind, bits = _KINDS[traced.element_type], traced.bit_width
    if kind == "TUPLE":
        return tuple(map(read_value, traced.tuple_elements))
    if kind in ("FLOAT", "COMPLEX"):
        x = np.array(traced.floats, np.float32) if bits == 32 else np.array(traced.doubles, np.float64)
        x = x.view(f"c{2 * x.itemsize}") if kind == "COMPLEX" else x
    elif bits == 1:
        x = np.array(traced.ints, bool)
    else:
        x = np.array(
            traced.ints if kind == "INTEGRAL" else traced.uints, f"{kind[0].lower()}{max(bits // 8, 1)}"
        )
    return x.reshape(tuple(traced.shape))


class _Recorder(Interpreter):
    def __init__(self, region: Any) -> None:
        super().__init__()
        self._region = region
        self._caller: Instruction | None = None
        self._instruction: Any = None

    def call(self, computation: Computation, arguments: Sequence[Value]) -> Value:
        outer, caller, instruction = self._region, self._caller, self._instruction
        if outer is not None and caller is not None:
            full = len(instruction.regions) >= _REGIONS
            self._region = (
                None if full else instruction.regions.add(region_number=caller.called().index(computation))
            )
        region, result = self._region, super().call(computation, arguments)
        if region is not None:
            for argument in arguments:
                _record(region.bbargs.add(), argument)
            _record(region.results.add(), result)
        self._region, self._caller, self._instruction = outer, caller, instruction
        return result

    def evaluate(self, i: Instruction, operands: Sequence[Value]) -> Value:
        if self._region is None:
            return super().evaluate(i, operands)
        traced = self._region.instructions.add(name=i.name or i.opcode)
        self._caller, self._instruction = i, traced
        result = super().evaluate(i, operands)
        for operand in operands:
            _record(traced.args.add(), operand)
        _record(traced.results.add(), result)
        return result

    def fold(self, reducer: Computation, arrays: Sequence[Array], inits: Sequence[Array]) -> list[Array]:
        """numpy may do a whole reduction in one call, so a short one is stepped through for the record."""
        if arrays[0].shape[-1] <= reductions.ORDERED_LENGTH and self._region is not None:
            return reductions.fold_in_order(self, reducer, arrays, inits)
        return super().fold(reducer, arrays, inits)


def execution_trace(text: str, module: Module, arguments: Sequence[Array]) -> bytes:
    trace = message("ExecutionTrace")
    trace.ir, trace.trace.region_number = text, 0
    _Recorder(trace.trace).run(module, [x[None] for x in arguments], 1)
    return bytes(trace.SerializeToString())


def compilation_trace(stages: Sequence[Stage]) -> bytes:
    trace = message("MlirCompilationTrace")
    for stage in stages:
        trace.passes.add(after_pass=stage.name, mlir_module=stage.text)
    return bytes(trace.SerializeToString())


def trace_files(stages: Sequence[Stage], arguments: Sequence[Array]) -> dict[str, bytes]:
    """By file name: the compilation, and an execution of each stage that can be interpreted."""
    files = {COMPILATION: compilation_trace(stages)}
    for number, stage in enumerate(stages):
        module = Stage(stage.name, stage.text).module  # so that names are those in the text
        if isinstance(module, Module) and [s.dims for s in module.argument_shapes] == [
            x.shape for x in arguments
        ]:
            name = re.sub(r"[^\w.-]", "_", stage.name)
            files[f"{number:04}.{name}.trace.pb"] = execution_trace(stage.text, module, arguments)
    return files


def write_traces(
    folder: Path, stages: Sequence[Stage], arguments: Sequence[Array], force: bool = False
) -> None:
    files = {folder / name: data for name, data in trace_files(stages, arguments).items()}
    write_new(files, force, sorted(folder.glob("[0-9]*.trace.pb")))


def read_trace(path: Path) -> Any:
    """An MlirCompilationTrace or an ExecutionTrace, by the file's name."""
    trace = message("ExecutionTrace" if re.match(r"\d+\.", path.name) else "MlirCompilationTrace")
    try:
        trace.ParseFromString(path.read_bytes())
    except (OSError, DecodeError) as error:
        raise UserError(f"cannot read the trace {path}: {error}") from None
    return trace


def read_stages(path: Path) -> list[Stage]:
    return [Stage(entry.after_pass, entry.mlir_module) for entry in read_trace(path).passes]
