"""What jaxlib is given for a check: the program's text, the options and the inputs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from compiler.hlo import builder as b
from compiler.hlo.ir import Annotations, Instruction, Module
from compiler.hlo.printer import print_module
from compiler.hlo.rewrite import inline, rewrite_module
from compiler.hlo.types import Array
from compiler.passes import op_expander
from fuzzer.case.stablehlo import original_of
from fuzzer.targets.xla.modes import MODES, YNN_FUSIONS
from fuzzer.targets.xla.settings import XlaSettings

# Only XLA's own passes may make these, so they are spelt out before a program goes in.
INTERNAL_OPS = ("bitcast", "fusion")


def _leaves(x: Instruction) -> list[Instruction]:
    return [leaf for part in b.elements(x) for leaf in _leaves(part)] if x.shape.is_tuple else [x]


def _flat_signature(module: Module) -> Module:
    """jaxlib passes only arrays, and returns one flat tuple of them."""
    entry = module.entry
    nested = any(p.shape.is_tuple for p in entry.parameters) or any(
        e.is_tuple for e in entry.root.shape.elements
    )
    if not nested:
        return module

    def body(*flat: Instruction) -> Instruction:
        def packed(tree: Any) -> Instruction:
            return b.make("tuple", *map(packed, tree)) if type(tree) is tuple else tree

        leaves = iter(flat)
        return b.make(
            "tuple", *_leaves(inline(entry, [packed(p.shape.nest(leaves)) for p in entry.parameters]))
        )

    return module.with_entry(b.computation(entry.name, module.argument_shapes, body))


def _external(i: Instruction) -> Instruction | None:
    if i.opcode in INTERNAL_OPS:
        return op_expander.bitcast(i) if i.opcode == "bitcast" else inline(i.called()[0], i.operands)
    return None


def _plain(i: Instruction) -> Instruction | None:
    """Layouts and partitioning hints mean nothing on the way in, and some are refused."""
    kept = tuple(pair for pair in i.annotations if pair[0] in ("algorithm", "operand_precision"))
    return replace(i, annotations=kept) if kept != i.annotations else None


def _hidden(i: Instruction) -> Instruction | None:
    if i.opcode != "constant" or not i.shape.is_array:
        return None
    annotations = ("custom_call_target", '"Sharding"'), ("sharding", "{replicated}")
    return replace(b.make("custom-call", i, shape=i.shape), annotations=annotations)


def _donations(module: Module) -> Annotations:
    """As JAX pairs them: each result with the first free argument of its shape."""
    free, pairs = dict(enumerate(module.argument_shapes)), []
    for place, result in enumerate(module.result_shapes):
        if fitting := [
            k for k, shape in free.items() if (shape.type, shape.dims) == (result.type, result.dims)
        ]:
            del free[fitting[0]]
            index = place if len(module.result_shapes) > 1 else ""
            pairs.append(f"{{{index}}}: ({fitting[0]}, {{}}, may-alias)")
    return (("input_output_alias", f"{{ {', '.join(pairs)} }}"),) if pairs else ()


@lru_cache(maxsize=16)
def program_text(module: Module, hide_constants: bool = False, donate: bool = False) -> str:
    module = _flat_signature(rewrite_module(rewrite_module(module, _external), _plain))
    if hide_constants:
        inner = {
            c
            for i in module.all_instructions()
            if i.opcode not in ("while", "conditional", "call")
            for c in i.called()
        }
        keep = {i for c in inner for i in c.instructions}
        module = rewrite_module(module, lambda i: None if i in keep else _hidden(i))
    return print_module(Module(module.name, module.entry, _donations(module) if donate else ()))


def signature_only(module: Module) -> Module:
    def zeros(*_: Instruction) -> Instruction:
        parts = [b.full(0, shape) for shape in module.result_shapes]
        return b.make("tuple", *parts) if module.entry.root.shape.is_tuple else parts[0]

    return Module(module.name, b.computation("main", module.argument_shapes, zeros))


def texts(module: Module, settings: XlaSettings, can_replace: bool) -> tuple[str, str | None]:
    """What jaxlib is asked to compile; and for a module that XLA has optimized, what then replaces that."""
    is_as_written = not (settings.hide_constants or settings.donate)
    if is_as_written and (original := original_of(module)) and _flat_signature(module) is module:
        return original, None
    if module.is_scheduled and can_replace and _flat_signature(module) is module:
        return program_text(signature_only(module)), print_module(module)
    return program_text(module, settings.hide_constants, settings.donate), None


def wanted_options(x: XlaSettings) -> tuple[tuple[str, ...], dict[str, Any], dict[str, Any]]:
    """XLA_FLAGS, the compile options that every release has, and those that only some have."""
    required = {"xla_backend_optimization_level": x.opt, "xla_cpu_enable_fast_min_max": False}
    optional: dict[str, Any] = {"xla_cpu_prefer_vector_width": x.vector_width} if x.vector_width else {}
    modes = [MODES[name] for name in x.xla_modes]
    optional |= {name: value for mode in modes for name, value in mode.options.items()}
    optional |= {} if x.excess_precision else {"xla_allow_excess_precision": False}
    optional |= {} if x.library_fusions else {YNN_FUSIONS: ""}
    optional |= {} if x.fusion_emitters else {"xla_cpu_use_fusion_emitters": False}
    optional |= {"xla_disable_hlo_passes": ",".join(x.xla_passes_off)} if x.xla_passes_off else {}
    extras = ",".join(mode.extra for mode in modes if mode.extra)
    flags = {"xla_cpu_max_isa": x.max_isa, "xla_backend_extra_options": extras}
    return tuple(f"--{name}={value}" for name, value in flags.items() if value), required, optional


def buffers(arrays: Sequence[Array]) -> list[tuple[str, tuple[int, ...], bytes]]:
    return [(x.dtype.name, x.shape, x.tobytes()) for x in arrays]
