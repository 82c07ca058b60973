"""Inside the sandbox: compiles HLO or StableHLO text with XLA, and runs it on one device or several.

This may run on another Python, and needs only jax, from 0.4.30 on. Exported reproducers include it.
"""

import contextlib
import importlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jaxlib.version
import ml_dtypes
import numpy as np

Enter = Callable[[str, float], None]
Buffer = tuple[str, tuple[int, ...], bytes]  # dtype, dimensions, contents
Results = list[bytes]


class Program(NamedTuple):
    text: str
    options: dict[str, Any]
    optimized: "str | None" = None  # this runs in place of `text`, which then only has its signature
    devices: int = 1
    partitioner: str = ""  # "shardy" or "gspmd", on several devices
    free_results: Sequence[bool] = ()  # for each result, whether the partitioner may choose its sharding
    donors: Sequence[int] = ()  # the arguments whose buffers XLA may give to results


def find_in_jaxlib(name: str) -> Any:
    """jaxlib has moved these between its modules from release to release."""
    for module in ("_hlo", "_jax", "xla_extension", "xla_client"):
        try:
            found = getattr(importlib.import_module(f"jaxlib.{module}"), name, None)
        except ImportError:
            continue
        if found is not None:
            return found
    raise ImportError(f"jaxlib {jaxlib.version.__version__} has no {name}")


def _parse(text: str) -> bytes:
    return bytes(find_in_jaxlib("hlo_module_from_text")(text).as_serialized_hlo_module_proto())


@contextlib.contextmanager
def parsed_mlir(text: str) -> Iterator[tuple[Any, Any]]:
    """MLIR's Python bindings, and the module, within a context that has JAX's dialects."""
    from jax._src.interpreters.mlir import make_ir_context
    from jaxlib.mlir import ir

    with make_ir_context() as context, ir.Location.unknown():
        context.enable_multithreading(False)  # a thread would not survive the sandbox's fork
        yield ir, ir.Module.parse(text)


def _annotate_entry(ir: Any, function: Any, side: str, index: int, name: str, value: Any) -> None:
    count = len(function.type.inputs if side == "arg_attrs" else function.type.results)
    old = function.attributes[side] if side in function.attributes else [[]] * count
    new = [{each.name: each.attr for each in entry} for entry in old]
    new[index][name] = value
    function.attributes[side] = ir.ArrayAttr.get([ir.DictAttr.get(entry) for entry in new])


def _manual_computation(ir: Any, call: Any, attributes: dict[str, Any]) -> list[Any]:
    """Around the call, whose operands are casts of whole arrays, and whose results are cast back."""
    operands = [x.owner.operands[0] for x in call.operands]
    types = [next(iter(x.uses)).owner.results[0].type for x in call.results]
    region = ir.Operation.create("sdy.manual_computation", types, operands, attributes, regions=1)
    block = region.regions[0].blocks.append(*(x.type for x in call.operands))
    with ir.InsertionPoint(block):
        tiles, callee = [x.type for x in call.results], {"callee": call.attributes["callee"]}
        body = ir.Operation.create("func.call", tiles, list(block.arguments), callee)
        ir.Operation.create("sdy.return", [], list(body.results))
    return list(region.results)


def with_shardy_ops(text: str) -> str:
    """HLO has no syntax for Shardy's ops, so calls stand in for them, with a frontend attribute `sdy`.

    That holds a name and MLIR attributes. A stand-in that becomes no op gives way to its operand.
    """
    from jaxlib.mlir import passmanager

    stand_ins = []

    def collect(op: Any) -> Any:
        if "mhlo.frontend_attributes" in op.attributes and "sdy" in op.attributes["mhlo.frontend_attributes"]:
            name, _, attributes = op.attributes["mhlo.frontend_attributes"]["sdy"].value.partition(" ")
            stand_ins.append((op, name, {each.name: each.attr for each in ir.Attribute.parse(attributes)}))
        return ir.WalkResult.ADVANCE

    with parsed_mlir(text) as (ir, module):
        module.operation.walk(collect)
        for op, name, attributes in sorted(stand_ins, key=lambda each: each[1] == "cast"):
            values = list(op.operands)
            with ir.InsertionPoint(op):
                if name == "manual_computation":
                    values = _manual_computation(ir, op, attributes)
                elif name == "sharding_constraint":
                    values = ir.Operation.create(f"sdy.{name}", [values[0].type], values, attributes).results
                elif name != "cast":
                    index, sharding = attributes["index"].value, attributes["sharding"]
                    _annotate_entry(ir, op.parent.opview, name, index, "sdy.sharding", sharding)
            for old, new in zip(op.results, values):  # noqa: B905
                old.replace_all_uses_with(new)
            op.erase()
        passmanager.PassManager.parse("builtin.module(sdy-lift-inlined-meshes)").run(module.operation)
        return str(module)


def _with_donors(text: str, donors: Sequence[int]) -> str:
    """The conversion to StableHLO drops HLO's `buffer_donor`."""
    with parsed_mlir(text) as (ir, module):
        main = ir.SymbolTable(module.operation)["main"]
        for index in donors:
            _annotate_entry(ir, main, "arg_attrs", index, "jax.buffer_donor", ir.BoolAttr.get(True))
        return str(module)


def _array(buffer: Buffer) -> Any:
    """Misaligned, so that XLA makes a copy of its own. It cannot give away a buffer that numpy owns."""
    name, dims, contents = buffer
    return np.frombuffer(b"\0" + contents, getattr(ml_dtypes, name, name), offset=1).reshape(dims)


class _Placement:
    """Where a sharding that XLA reports puts an array's tiles."""

    def __init__(self, proto: Any, devices: int) -> None:
        sharding = find_in_jaxlib("HloSharding").from_proto(proto)
        is_tiled = sharding.is_tiled()
        self._tiles = sharding.tile_assignment_dimensions() if is_tiled else [devices]
        order = list(sharding.tile_assignment_devices() if is_tiled else range(devices))
        self._rank = len(self._tiles) - (sharding.replicate_on_last_tile_dim() or not is_tiled)
        self._places = [np.unravel_index(order.index(device), self._tiles) for device in range(devices)]
        self.replicas = math.prod(self._tiles[self._rank :])

    def _window(self, device: int, whole: Sequence[int]) -> tuple[Any, ...]:
        sizes = [size // count for size, count in zip(whole, self._tiles[: self._rank])]  # noqa: B905
        return (*(slice(k * n, (k + 1) * n) for k, n in zip(self._places[device], sizes)), ...)  # noqa: B905

    def assemble(self, pieces: Sequence[Any], replica: int) -> bytes:
        counts = [*self._tiles[: self._rank], *[1] * (pieces[0].ndim - self._rank)]
        whole = np.empty(np.multiply(pieces[0].shape, counts).astype(int), pieces[0].dtype)
        for device, piece in enumerate(pieces):
            if self.replicas == 1 or self._places[device][-1] == replica % self.replicas:
                whole[self._window(device, whole.shape)] = piece
        return whole.tobytes()


class Driver:
    def __init__(self, platform: str) -> None:
        jax.config.update("jax_platforms", platform)
        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_cpu_enable_async_dispatch", False)
        self._platform, self._backends = platform, importlib.import_module("jax._src.xla_bridge")
        try:
            self.hooks: Any = importlib.import_module("jax.extend.xla")
        except ImportError:
            self.hooks = None

    def start(self, _: Enter, flags: Sequence[str]) -> None:
        os.environ["XLA_FLAGS"] = " ".join(flags)

    @contextlib.contextmanager
    def transforming(self, stage: str, transform: Callable[[bytes], bytes]) -> Iterator[None]:
        where = {"name": "hlofuzz", "stage": self.hooks.PipelineStage[stage]}
        self.hooks.register_hlo_module_transformation(transform, **where)
        try:
            yield
        finally:
            self.hooks.clear_hlo_module_transformation(**where)

    def stablehlo(self, enter: Enter, program: Program, seconds: float) -> str:
        enter("parse", seconds)
        if not program.text.lstrip().startswith("HloModule"):
            return program.text
        computation = find_in_jaxlib("XlaComputation")(_parse(program.text))
        enter("import", seconds)
        text = str(find_in_jaxlib("mlir").xla_computation_to_mlir_module(computation))
        text = _with_donors(text, program.donors) if program.donors else text
        return with_shardy_ops(text) if program.partitioner == "shardy" else text

    def _options(self, program: Program) -> Any:
        options = find_in_jaxlib("CompileOptions")()
        options.env_option_overrides = list(program.options.items())
        if program.partitioner:
            options.num_replicas, options.num_partitions = 1, program.devices
            in_order = np.arange(program.devices).reshape(1, -1)
            options.device_assignment = find_in_jaxlib("DeviceAssignment").create(in_order)
            build = options.executable_build_options
            build.use_spmd_partitioning = True
            build.allow_spmd_sharding_propagation_to_output = list(program.free_results) or [False]
            if program.partitioner == "shardy":
                build.use_shardy_partitioner = True
        return options

    def compile(self, enter: Enter, program: Program, seconds: float = 0) -> Any:
        enter("start", seconds)
        client = self._backends.get_backend(self._platform)
        module = self.stablehlo(enter, program, seconds)
        if "lapack_" in (program.optimized or program.text):
            with contextlib.suppress(ImportError, AttributeError):  # only some releases need this
                importlib.import_module("jaxlib.cpu._lapack").initialize()
        with contextlib.ExitStack() as stack:
            if program.optimized:
                enter("parse", seconds)
                replacement = _parse(program.optimized)
                stack.enter_context(self.transforming("POST_SCHEDULER", lambda _: replacement))
            enter("compile", seconds)
            if hasattr(client, "compile_and_load"):
                devices = find_in_jaxlib("DeviceList")(tuple(client.devices()[: program.devices]))
                return client.compile_and_load(module, devices, self._options(program))
            return client.compile(module, self._options(program))

    def run(
        self,
        enter: Enter,
        fields: dict[str, Any],
        inputs: Sequence[Sequence[Buffer]],
        seconds: tuple[float, float] = (0, 0),
    ) -> list[list[Results]]:
        """Runs the `Program` with these fields. Gives, for each input, each replica's results."""
        program = Program(**fields)
        executable = self.compile(enter, program, seconds[0])
        enter("run", seconds[1])
        execute = _on_devices(executable) if program.partitioner else _on_one_device(executable)
        return [execute([_array(buffer) for buffer in arguments]) for arguments in inputs]


def _on_one_device(executable: Any) -> Callable[[Sequence[Any]], list[Results]]:
    def execute(arguments: Sequence[Any]) -> list[Results]:
        running = executable.execute_sharded([jax.device_put(x) for x in arguments])
        return [[np.asarray(x).tobytes() for (x,) in running.disassemble_into_single_device_arrays()]]

    return execute


def _on_devices(executable: Any) -> Callable[[Sequence[Any]], list[Results]]:
    from jax._src.sharding_impls import GSPMDSharding

    devices = executable.local_devices()
    given, returned = executable.get_parameter_shardings() or [], executable.get_output_shardings() or []
    shardings = [GSPMDSharding(devices, proto) for proto in given]
    outputs = [_Placement(proto, len(devices)) for proto in returned]

    def execute(arguments: Sequence[Any]) -> list[Results]:
        placed = [jax.device_put(x, sharding) for x, sharding in zip(arguments, shardings)]  # noqa: B905
        results = executable.execute_sharded(placed).disassemble_into_single_device_arrays()
        pairs = [(outputs[k], [np.asarray(piece) for piece in pieces]) for k, pieces in enumerate(results)]
        replicas = range(max((output.replicas for output in outputs), default=1))
        return [[output.assemble(pieces, replica) for output, pieces in pairs] for replica in replicas]

    return execute
