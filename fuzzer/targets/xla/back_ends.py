"""Recognizes a dump that XLA optimized for a GPU or a TPU, and reduces it to its meaning."""

import re
from collections.abc import Iterator

from compiler.hlo.definitions import definition_of
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.ops.spmd import target_of
from compiler.hlo.rewrite import rewrite_module

_GPU_CONFIG = re.compile(r"operation_queue_id|fusion_backend_config|gemm_backend_config|cudnn|triton")
_TPU_CONFIG = re.compile(r"flag_configs|window_config|scoped_memory_configs")
_LIBRARY = re.compile(r"__cu|cu(?:solver|blas|sparse|da)?_|__triton|tpu_")
_DEVICE_LAYOUT = re.compile(r"[TS]\(")  # tiles, and a memory space


def _is_asynchronous(i: Instruction) -> bool:
    return i.opcode.endswith(("-start", "-update", "-done"))


def _signs(module: Module) -> Iterator[str]:
    if "fingerprint_before_lhs" in dict(module.annotations).get("frontend_attributes", ""):
        yield "a GPU's schedule"
    for i in module.all_instructions():
        config = dict(i.annotations).get("backend_config", "")
        if any(_DEVICE_LAYOUT.search(leaf.layout_details) for leaf in i.shape.leaves()):
            yield "tiled layouts and memory spaces"
        if i.opcode == "fusion" and i.attrs["kind"] == "kInput":
            yield "input fusions"
        if _GPU_CONFIG.search(config) or _TPU_CONFIG.search(config):
            yield "back-end configurations"
        if _LIBRARY.match(target_of(i)):
            yield "library calls"
        if _is_asynchronous(i) and module.is_scheduled:
            yield "asynchronous execution"


def foreign_features(module: Module) -> list[str]:
    """What the module has that only another back end makes. XLA:CPU cannot run such a one as it stands."""
    return list(dict.fromkeys(_signs(module)))


def by_meaning(module: Module) -> Module:
    """Without asynchronous pairs or library calls. The import drops the rest."""

    def defined(i: Instruction) -> Instruction | None:
        is_foreign = _is_asynchronous(i) or _LIBRARY.match(target_of(i))
        return define(i) if is_foreign and (define := definition_of(i)) else None

    return rewrite_module(module, defined)
