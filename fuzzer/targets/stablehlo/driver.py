"""Inside the sandbox: turns StableHLO into HLO text. This may run on another Python, and needs only jax.

Importing jax takes about a second and jaxlib a sixth of that, so jax is imported only where it must be.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from jaxlib.mlir import ir
from jaxlib.mlir.dialects import chlo, mhlo, stablehlo

Enter = Callable[[str, float], None]
_JAX_MLIR, _JAXLIB_MLIR = "jax._src.interpreters.mlir", "jaxlib.mlir._mlir_libs._jax_mlir_ext"


def _find(name: str) -> Any:
    """jaxlib has moved these between its modules from release to release."""
    places = (f"jaxlib.{module}" for module in ("_hlo", "_jax", "xla_extension"))
    modules = (import_module(place) for place in places if find_spec(place))
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def _context() -> Any:
    """With the dialects that JAX prints. Older releases list them only in jax."""
    if not find_spec(_JAXLIB_MLIR):
        return import_module(_JAX_MLIR).make_ir_context()
    context, registry = ir.Context(), ir.DialectRegistry()
    context.enable_multithreading(False)
    import_module(_JAXLIB_MLIR).register_dialects(registry)
    context.append_dialect_registry(registry)
    context.load_all_available_dialects()
    mhlo.register_mhlo_dialect(context)
    for dialect in (chlo, stablehlo, import_module("jaxlib.mlir.dialects.sdy")):
        dialect.register_dialect(context)
    return context


def _main_function(module: Any) -> tuple[Any, bool]:
    """The entry, and whether it had to be renamed. XLA wants it called @main; a test's seldom is."""
    functions = {
        ir.StringAttr(op.attributes["sym_name"]).value: op
        for op in module.body.operations
        if op.operation.name == "func.func"
    }
    if "main" in functions:
        return functions["main"], False
    if not functions:
        raise ValueError("it has no function of its own; put a line `// -----` between modules")
    callees = set()

    def note_callee(op: Any) -> Any:
        for attribute in ("callee", "decomposition"):
            if attribute in op.attributes:
                callees.add(ir.FlatSymbolRefAttr(op.attributes[attribute]).value)
        return ir.WalkResult.ADVANCE

    module.operation.walk(note_callee)
    entries = [name for name in functions if name not in callees]
    if len(entries) != 1:
        listed = ", ".join(f"@{name}" for name in (entries or list(functions))[:8])
        raise ValueError(f"any of {listed} may be the entry; rename the one to run to @main")
    ir.SymbolTable.set_symbol_name(functions[entries[0]], "main")
    return functions[entries[0]], True


def _fix_platform(main: Any, index: int) -> bool:
    """An export for several platforms takes the platform's index first. This makes that a constant."""
    attributes = list(ir.ArrayAttr(main.attributes["arg_attrs"])) if "arg_attrs" in main.attributes else []
    if not attributes or '"_platform_index"' not in str(attributes[0]):
        return False
    block = main.regions[0].blocks[0]
    type_ = ir.RankedTensorType(block.arguments[0].type)
    with ir.InsertionPoint.at_block_begin(block):
        value = ir.DenseElementsAttr.get_splat(type_, ir.IntegerAttr.get(type_.element_type, index))
        block.arguments[0].replace_all_uses_with(stablehlo.ConstantOp(value).result)
    block.erase_argument(0)
    signature = ir.FunctionType.get(main.type.inputs[1:], main.type.results)
    main.attributes["function_type"] = ir.TypeAttr.get(signature)
    main.attributes["arg_attrs"] = ir.ArrayAttr.get(attributes[1:])
    return True


def _require_known_sizes(main: Any) -> None:
    for type_ in map(str, main.type.inputs):
        if ("?" in type_ or "*" in type_) and "bounds" not in type_:
            raise NotImplementedError(
                f"an argument is a {type_}, whose size is symbolic; lower or export it for one size"
            )


def _text(module: Any) -> str:
    return str(module.operation.get_asm(enable_debug_info=True))


def _device_counts(module: Any) -> str:
    """As attributes for the HLO module's header, since the conversion drops them."""
    attributes, header = module.operation.attributes, ""
    for theirs, ours in (("mhlo.num_partitions", "num_partitions"), ("mhlo.num_replicas", "replica_count")):
        if theirs in attributes and (count := ir.IntegerAttr(attributes[theirs]).value) > 1:
            header += f", {ours}={count}"
    return header


class Driver:
    def __init__(self) -> None:
        self._mlir, self._print_options = _find("mlir"), _find("HloPrintOptions")()
        self._print_options.print_large_constants = True
        self._print_options.print_metadata = True
        self._print_options.print_operand_shape = False

    def start(self, _: Enter, flags: Sequence[str]) -> None:
        pass

    def _parse(self, data: bytes) -> tuple[Any, bool]:
        """The module, and whether the data was anything other than StableHLO text."""
        module = ir.Module.parse(data)
        if not any(op.operation.name.startswith("vhlo.") for op in module.body.operations):
            return module, data.startswith(b"ML\xefR")
        current = self._mlir.deserialize_portable_artifact(data)
        # Older releases give text, and newer ones a module.
        return ir.Module.parse(current) if isinstance(current, (str, bytes)) else current, True

    def convert(self, enter: Enter, data: bytes, platform: int, seconds: float) -> tuple[str, "str | None"]:
        """The HLO, and the StableHLO text that it came from if that is not `data` itself."""
        enter("convert", seconds)
        with _context(), ir.Location.unknown():
            module, rewritten = self._parse(data)
            main, renamed = _main_function(module)
            fixed = _fix_platform(main, platform)
            _require_known_sizes(main)
            if fixed:  # this removes the other platforms' branches
                module = import_module(_JAX_MLIR).refine_polymorphic_shapes(module)
            text = _text(module) if rewritten or renamed or fixed else None
            computation = self._mlir.mlir_module_to_xla_computation(text or data)
            header, _, rest = computation.get_hlo_module().to_string(self._print_options).partition("\n")
            return f"{header}{_device_counts(module)}\n{rest}", text


def load() -> Driver:
    return Driver()
