"""Removes instructions that no result depends on."""

from compiler.hlo.ir import Computation, Module
from compiler.hlo.rewrite import map_computations


def _sweep(computation: Computation) -> Computation:
    swept = Computation.of(computation.name, computation.root, computation.parameters)
    return swept if len(swept.instructions) < len(computation.instructions) else computation


def run(module: Module) -> Module:
    return map_computations(module, _sweep)
