"""Writes a small case as a few lines of JAX. No name or text from the case goes into them."""

import re
from dataclasses import replace
from functools import cache
from string import ascii_lowercase

import numpy as np

from compiler.errors import UnsupportedError, UserError
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops.spmd import is_sharding_marker
from compiler.hlo.spmd import devices, notation
from compiler.hlo.spmd.sharding import Mesh, Sharding, finest_axes, parts_of
from fuzzer.oracle.judge import outside
from fuzzer.targets.cause import crash_kind
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.trial import Ending, Trial
from fuzzer.targets.xla import lax_calls, request
from fuzzer.targets.xla.partitioners import GSPMD
from fuzzer.targets.xla.runner import XlaRunner
from fuzzer.targets.xla.settings import XlaSettings

_MOST_INSTRUCTIONS = 40
_SECONDS = 10


class _Writer:
    def __init__(self, module: Module, device_count: int) -> None:
        self.functions: list[str] = []
        self.meshes: dict[Mesh, str] = {}
        self._module, self._devices = module, device_count
        self.define = cache(self._define)
        given = [s for i in module.all_instructions() for s in self._shardings(i)]
        self._axes = [(s.mesh.device_ids, axis) for s in given for axes in s.dims for axis in axes]

    def _shardings(self, i: Instruction) -> tuple[Sharding, ...]:
        return devices.shardings_of(i, devices.meshes_of(self._module)) if self._devices > 1 else ()

    def _placement(self, sharding: Sharding) -> str:
        """On one mesh with all the other shardings, if their axes fit together. JAX has no sub-axes."""
        ids = sharding.mesh.device_ids
        axes = finest_axes((axis for theirs, axis in self._axes if theirs == ids), self._devices)
        axes = axes or finest_axes((axis for split in sharding.dims for axis in split), self._devices) or ()
        mesh = Mesh(tuple(axis.size for axis in axes), tuple(ascii_lowercase[: len(axes)]), ids)
        entries = []
        for k, split in enumerate(sharding.dims):
            names = tuple(mesh.names[axes.index(part)] for axis in split for part in parts_of(axis, axes))
            is_open = not names and k in notation.open_dims(sharding)
            entries.append(
                "P.UNCONSTRAINED" if is_open else repr(names[0] if len(names) == 1 else names or None)
            )
        name = self.meshes.setdefault(mesh, f"mesh{len(self.meshes) or ''}")
        return f"NamedSharding({name}, P({', '.join(entries)}))"

    def argument_placement(self, parameter: Instruction) -> str | None:
        """JAX takes only arguments that the devices divide evenly."""
        shardings = self._shardings(parameter)
        is_even = parameter.shape.is_array and shardings and shardings[0].divides(parameter.dims)
        return self._placement(shardings[0]) if is_even else None

    def _define(self, computation: Computation) -> str:
        is_entry = computation is self._module.entry
        names = {parameter: f"x{k}" for k, parameter in enumerate(computation.parameters)}
        header, lines = ", ".join(names.values()), list[str]()
        for i in computation.live:
            operands = [names[operand] for operand in i.operands]
            if i.opcode == "parameter":
                text = names[i]
            else:
                text = (
                    operands[0] if is_sharding_marker(i) else lax_calls.expression(i, operands, self.define)
                )
            is_placed = is_entry and i.opcode == "parameter" and self.argument_placement(i)
            if i.shape.is_array and (shardings := self._shardings(i)) and not is_placed:
                text = f"lax.with_sharding_constraint({text}, {self._placement(shardings[0])})"
            if text.isidentifier() or i is computation.root:
                names[i] = text
            else:
                names[i] = f"v{len(lines)}"
                lines.append(f"    {names[i]} = {text}\n")
        name = "f" if is_entry else f"g{len(self.functions)}"
        self.functions.append(f"def {name}({header}):\n{''.join(lines)}    return {names[computation.root]}")
        return name


def _mesh(name: str, mesh: Mesh) -> str:
    order = f"[{list(mesh.device_ids)}]" if mesh.device_ids else ""
    return f"{name} = Mesh(np.array(jax.devices()){order}.reshape{mesh.sizes}, {mesh.names})"


def _preamble(module: Module, placed: request.Request, flags: tuple[str, ...], body: str) -> list[str]:
    leaves = [leaf for i in module.all_instructions() for leaf in i.shape.leaves() if leaf.is_array]
    lines = [
        (flags, f"import os\nos.environ['XLA_FLAGS'] = {' '.join(flags)!r}"),
        (True, "import jax\nimport numpy as np\nfrom jax import lax"),
        (placed.partitioner, "from jax.sharding import Mesh, NamedSharding, PartitionSpec as P"),
        (re.search(r"\b(?:nan|inf)\b", body), "from numpy import inf, nan"),
        (any(leaf.type.component.bits == 64 for leaf in leaves), "jax.config.update('jax_enable_x64', True)"),
        (placed.partitioner, f"jax.config.update('jax_num_cpu_devices', {placed.devices})"),
        (placed.partitioner == GSPMD, "jax.config.update('jax_use_shardy_partitioner', False)"),
    ]
    return [line for is_needed, line in lines if is_needed]


def script(runner: XlaRunner, trial: Trial[XlaSettings]) -> str:
    """It leaves the results in `result`. Raises UnsupportedError if the program cannot be written so."""
    module, placed = trial.module, runner.prepare(trial)
    if module.instruction_count > _MOST_INSTRUCTIONS:
        raise UnsupportedError("the program is too long to write out")
    writer, leaves = _Writer(module, placed.devices), map(lax_calls.literal, trial.inputs.row(0))
    writer.define(module.entry)
    arguments = []
    for parameter in module.entry.parameters:
        if not parameter.shape.is_array:
            raise UnsupportedError("an argument is no array")
        value, placement = next(leaves), writer.argument_placement(parameter)
        arguments.append(f"jax.device_put({value}, {placement})" if placement else value)
    flags, options = runner.options(trial.settings)
    usual = runner.options(XlaSettings())[1]
    special = {name: value for name, value in options.items() if usual.get(name) != value}
    jit = f"jax.jit(f, compiler_options={special})" if special else "jax.jit(f)"
    call = [
        *(f"x{k} = {value}" for k, value in enumerate(arguments)),
        f"result = {jit}({', '.join(f'x{k}' for k in range(len(arguments)))})",
        "print(result)",
    ]
    body = "\n\n".join([*writer.functions, "\n".join(call)])
    meshes = [_mesh(name, mesh) for mesh, name in writer.meshes.items()]
    return "\n".join([*_preamble(module, placed, flags, body), *meshes, "", body, ""])


def failing_script(runner: XlaRunner, failure: Result[XlaSettings]) -> str:
    """Empty unless it has been run and fails alike. JAX may lower it in a way that avoids the bug."""
    if failure.verdict is Verdict.TIMEOUT or failure.our_fault:
        return ""
    trial = failure.trial
    if not failure.is_miscompile:  # the compiler never sees the inputs
        zeros = [np.zeros_like(x) for x in trial.inputs.arrays]
        trial = replace(trial, inputs=replace(trial.inputs, arrays=zeros))
    try:
        source = script(runner, trial)
    except UserError:
        return ""
    outcome = runner.run_script(source, trial, _SECONDS)
    if mismatch := failure.mismatch:
        is_alike = outcome.ending is Ending.RAN and np.array_equal(
            outside(mismatch.wanted, outcome.results[mismatch.output][0, ...], mismatch.freedoms),
            mismatch.wrong,
        )
    else:
        is_alike = outcome.ending is Ending.CRASHED and crash_kind(outcome.detail) == crash_kind(
            failure.detail
        )
    return source if is_alike else ""
