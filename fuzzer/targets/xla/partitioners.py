"""Rewrites a module's shardings, in whatever notation, into the form that one partitioner takes."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from compiler.errors import InvalidHloError, UnsupportedError
from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module, post_order
from compiler.hlo.ops.spmd import (
    CONSTRAINT,
    GSPMD_TO_GLOBAL,
    GSPMD_TO_LOCAL,
    RESULT_MARKER,
    SHARDY_TO_LOCAL,
    is_sharding_marker,
    target_of,
)
from compiler.hlo.rewrite import with_callees
from compiler.hlo.shape import Shape
from compiler.hlo.spmd import devices, notation, regions
from compiler.hlo.spmd.collectives import between_partitions
from compiler.hlo.spmd.regions import Region, marker
from compiler.hlo.spmd.sharding import Mesh, Sharding, finest_axes

SHARDY, GSPMD = "shardy", "gspmd"
# The pass that propagates the shardings. After it, both use the same `spmd-partitioning`.
PROPAGATION_PASSES = {SHARDY: "shardy-xla", GSPMD: "sharding-propagation"}
_SHARDY_ONLY = ("xla.sdy.PropagationBarrier", "xla.sdy.ShardingGroup")


def partitioners_for(module: Module) -> tuple[str, ...]:
    """Those that can take the module. The one that it was written for comes first."""
    meshes = devices.meshes_of(module)
    targets = {target_of(i) for i in module.all_instructions()}
    if targets & {GSPMD_TO_LOCAL, GSPMD_TO_GLOBAL}:
        return (GSPMD,)
    found = filter(None, (regions.region_ending_at(i, meshes) for i in module.all_instructions()))
    if targets.intersection(_SHARDY_ONLY) or not all(region.is_fully_manual for region in found):
        return (SHARDY,)
    shardings = (s for i in module.all_instructions() for s in devices.shardings_of(i, meshes))
    return (SHARDY, GSPMD) if meshes or any(s.mesh.names for s in shardings) else (GSPMD, SHARDY)


def _seen_through_tuples(x: Instruction) -> Instruction:
    if x.opcode == "get-tuple-element" and (whole := _seen_through_tuples(x.operands[0])).opcode == "tuple":
        return _seen_through_tuples(whole.operands[x.attrs["index"]])
    return x


def result_shardings(module: Module) -> list[Sharding | None]:
    """None for a result whose sharding the program leaves to the partitioner."""
    meshes, root = devices.meshes_of(module), module.entry.root
    found: list[Sharding | None] = list(devices.shardings_of(root, meshes))
    if not found or meshes:
        leaves = map(_seen_through_tuples, b.leaves(root))
        found = [
            next(iter(devices.shardings_of(x, meshes)), None)
            if not meshes or target_of(x) == RESULT_MARKER
            else None
            for x in leaves
        ]
    written = dict(module.annotations).get("allow_spmd_sharding_propagation_to_output", "")
    flags = re.findall("true|false", written) or ["false"]
    flags = flags if len(flags) == len(found) else flags[:1] * len(found)
    return [None if flag == "true" else sharding for sharding, flag in zip(found, flags, strict=True)]


class _Writer(ABC):
    """The new entry takes and gives flat lists of arrays, each of which the devices divide evenly."""

    def __init__(self, module: Module, count: int) -> None:
        self.module, self.meshes, self.devices = between_partitions(module), devices.meshes_of(module), count
        self._callee = cache(self._new_callee)

    @abstractmethod
    def constrain(self, x: Instruction, sharding: Sharding) -> Instruction: ...

    @abstractmethod
    def annotate(self, i: Instruction, shardings: Sequence[Sharding]) -> Instruction: ...

    @abstractmethod
    def argument(self, number: int, shape: Shape, sharding: Sharding) -> tuple[Instruction, Instruction]:
        """The parameter, and the value that its users are to take."""

    @abstractmethod
    def root(self, results: Sequence[Instruction], shardings: Sequence[Sharding | None]) -> Instruction: ...

    @abstractmethod
    def region(
        self, region: Region, body: Computation, operands: Sequence[Instruction], outer: Region | None
    ) -> list[Instruction]: ...

    def _instruction(
        self, i: Instruction, operands: Sequence[Instruction], outer: Region | None
    ) -> Instruction:
        # Inside a fully manual region there is nothing left to shard.
        shardings = () if outer and outer.is_fully_manual else devices.shardings_of(i, self.meshes)
        if is_sharding_marker(i):
            if not shardings or target_of(i) == RESULT_MARKER:
                return operands[0]
            return b.nested(i.shape, map(self.constrain, b.leaves(operands[0]), shardings))
        new = with_callees(regions.without_sharding(i), lambda callee: self._callee(callee, outer))
        return (
            self.annotate(new.with_operands(operands), shardings)
            if shardings
            else new.with_operands(operands)
        )

    def _body(
        self, computation: Computation, new: dict[Instruction, Instruction], outer: Region | None
    ) -> list[Instruction]:
        """Adds each instruction's new form to `new`. Gives those that must stay though nothing uses them."""
        for i in computation.instructions:
            if region := regions.region_ending_at(i, self.meshes):
                operands = [new[x] for x in region.operands]
                # Under its old name, XLA would take the body for that of a region that it had written out.
                body = replace(self._callee(region.body, region), name="manual_body")
                results = self.region(region, body, operands, outer)
                new[i] = b.nested(i.shape, iter(results))
            elif i not in new:
                new[i] = self._instruction(i, [new[operand] for operand in i.operands], outer)
        return [
            new[i] for i in computation.instructions if i.opcode == "custom-call" and not i.shape.leaves()
        ]

    def _new_callee(self, computation: Computation, outer: Region | None) -> Computation:
        new = {p: self._instruction(p, (), outer) for p in computation.parameters}
        parameters = [i for i in post_order(new.values()) if i.opcode == "parameter"]
        kept = self._body(computation, new, outer)
        return Computation.of(computation.name, new[computation.root], [*parameters, *kept])

    def _arguments(self, parameters: list[Instruction]) -> Iterator[Instruction]:
        for old in self.module.entry.parameters:
            shardings = devices.shardings_of(old, self.meshes)
            for k, shape in enumerate(old.shape.leaves()):
                number = len(parameters)
                parameter = value = b.parameter(number, shape)
                if shardings and shardings[k].divides(shape.dims):
                    parameter, value = self.argument(number, shape, shardings[k])
                elif shardings:
                    parameter, whole = self.argument(number, shape, Sharding())
                    value = self.constrain(whole, shardings[k])
                parameters.append(parameter)
                yield value

    def written(self) -> Module:
        entry, parameters = self.module.entry, list[Instruction]()
        arguments = iter(list(self._arguments(parameters)))
        new = {parameter: b.nested(parameter.shape, arguments) for parameter in entry.parameters}
        kept = self._body(entry, new, None)
        results, shardings = b.leaves(new[entry.root]), result_shardings(self.module)
        for k, sharding in enumerate(shardings):
            if sharding and not sharding.divides(results[k].dims):
                shardings[k] = Sharding()
        root = self.root(results, shardings)
        written = Module(self.module.name, Computation.of(entry.name, root, [*parameters, *kept]))
        if any(target_of(i) == SHARDY_TO_LOCAL for i in written.all_instructions()):
            raise InvalidHloError("a value leaves a manual region other than through the region's end")
        return written


class _GspmdWriter(_Writer):
    def constrain(self, x: Instruction, sharding: Sharding) -> Instruction:
        open_dims = ",".join(map(str, notation.open_dims(sharding)))
        config = [("backend_config", f'"unspecified_dims=[{open_dims}]"')] if open_dims else []
        return self.annotate(marker(CONSTRAINT, [x], x.shape, *config), [sharding])

    def annotate(self, i: Instruction, shardings: Sequence[Sharding]) -> Instruction:
        return regions.annotated(i, list(map(notation.write_gspmd, shardings)))

    def argument(self, number: int, shape: Shape, sharding: Sharding) -> tuple[Instruction, Instruction]:
        parameter = self.annotate(b.parameter(number, shape), [sharding])
        return parameter, parameter

    def root(self, results: Sequence[Instruction], shardings: Sequence[Sharding | None]) -> Instruction:
        root = b.make("tuple", *results)
        return self.annotate(root, [s or Sharding() for s in shardings]) if any(shardings) else root

    def region(
        self, region: Region, body: Computation, operands: Sequence[Instruction], outer: Region | None
    ) -> list[Instruction]:
        manual = Sharding(is_manual=True)
        tiles = [
            self.annotate(marker(GSPMD_TO_LOCAL, [self.constrain(x, sharding)], p.shape), [manual])
            for x, sharding, p in zip(operands, region.in_shardings, body.parameters, strict=True)
        ]
        results = b.leaves(b.make("call", *tiles, to_apply=body))
        return [
            self.annotate(marker(GSPMD_TO_GLOBAL, [self.constrain(x, manual)], shape), [sharding])
            for x, sharding, shape in zip(results, region.out_shardings, region.results, strict=True)
        ]


def _standing_for(i: Instruction, name: str, **attributes: str) -> Instruction:
    """The driver puts Shardy's own op or attribute in the place of such an instruction."""
    listed = ", ".join(f"{key} = {text}" for key, text in attributes.items())
    written = json.dumps(f"{name} {{{listed}}}", ensure_ascii=False)
    return replace(i, annotations=(*i.annotations, ("frontend_attributes", f"{{sdy={written}}}")))


class _ShardyWriter(_Writer):
    def __init__(self, module: Module, count: int) -> None:
        super().__init__(module, count)
        # GSPMD's notation names no mesh. Shardings go on one mesh, as long as their axes fit together.
        self._inferred: dict[Mesh, Mesh] = {}
        given = [s.mesh for i in module.all_instructions() for s in devices.shardings_of(i, self.meshes)]
        self._named = [mesh for mesh in (*self.meshes.values(), *given) if mesh.names]
        groups: list[list[Mesh]] = []
        for mesh in dict.fromkeys(mesh for mesh in given if mesh.sizes and not mesh.names):
            fitting = next((group for group in groups if self._common([*group, mesh])), None)
            if fitting is None:
                groups.append(fitting := [])
            fitting.append(mesh)
        for group in groups:
            self._inferred |= dict.fromkeys(group, self._common(group) or Mesh())

    def _common(self, meshes: Sequence[Mesh]) -> Mesh | None:
        finest = finest_axes((axis for mesh in meshes for axis in mesh.axes), self.devices)
        if finest is None or len({mesh.device_ids for mesh in meshes}) > 1:
            return None
        return Mesh.named([axis.size for axis in finest], meshes[0].device_ids)

    def _text(self, sharding: Sharding, shape: Shape) -> str:
        if not sharding.mesh.names:
            usual = (*self._named, *self._inferred.values(), Mesh.named([self.devices]))[0]
            sharding = replace(sharding, mesh=self._inferred.get(sharding.mesh, usual), spelling="")
        return notation.write_shardy(sharding, shape.rank)

    def _stand_in(self, name: str, x: Instruction, sharding: Sharding, **more: str) -> Instruction:
        text = f"#sdy.sharding{self._text(sharding, x.shape)}"
        return _standing_for(marker("stand_in", [x], x.shape), name, sharding=text, **more)

    def constrain(self, x: Instruction, sharding: Sharding) -> Instruction:
        return x if sharding.is_manual else self._stand_in("sharding_constraint", x, sharding)

    def annotate(self, i: Instruction, shardings: Sequence[Sharding]) -> Instruction:
        pairs = zip(b.leaves(i), shardings, strict=True)
        return b.nested(i.shape, (self.constrain(x, s) if x.shape.is_array else x for x, s in pairs))

    def argument(self, number: int, shape: Shape, sharding: Sharding) -> tuple[Instruction, Instruction]:
        parameter = b.parameter(number, shape)
        return parameter, self._stand_in("arg_attrs", parameter, sharding, index=str(number))

    def root(self, results: Sequence[Instruction], shardings: Sequence[Sharding | None]) -> Instruction:
        placed = (
            self._stand_in("res_attrs", x, sharding, index=str(k)) if sharding else x
            for k, (x, sharding) in enumerate(zip(results, shardings, strict=True))
        )
        return b.make("tuple", *placed)

    def region(
        self, region: Region, body: Computation, operands: Sequence[Instruction], outer: Region | None
    ) -> list[Instruction]:
        def cast(x: Instruction, shape: Shape) -> Instruction:
            return _standing_for(marker("stand_in", [x], shape, regions.SIDE_EFFECT), "cast")

        def listed(shardings: Sequence[Sharding], shapes: Sequence[Shape]) -> str:
            return f"#sdy.sharding_per_value<[{', '.join(map(self._text, shardings, shapes))}]>"

        names = (f'"{name}"' for name in region.manual_axes if not outer or name not in outer.manual_axes)
        tiles = [cast(x, parameter.shape) for x, parameter in zip(operands, body.parameters, strict=True)]
        call = _standing_for(
            b.make("call", *tiles, to_apply=body),
            "manual_computation",
            in_shardings=listed(region.in_shardings, [x.shape for x in operands]),
            out_shardings=listed(region.out_shardings, region.results),
            manual_axes=f"#sdy<manual_axes{{{', '.join(names)}}}>",
        )
        return list(map(cast, b.leaves(call), region.results))


def for_partitioner(module: Module, partitioner: str, count: int) -> Module:
    if partitioner not in partitioners_for(module):
        raise UnsupportedError(f"its manual regions or markers have no form that {partitioner} takes")
    return (_ShardyWriter if partitioner == SHARDY else _GspmdWriter)(module, count).written()
