"""Spreads a generated program over several devices: shardings on its values, and manual regions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops import OPS, Family
from compiler.hlo.replica_groups import ReplicaGroups
from compiler.hlo.rewrite import rewrite, with_callees
from compiler.hlo.shape import Dims, Shape
from compiler.hlo.spmd import notation, regions
from compiler.hlo.spmd.sharding import Axes, Axis, Mesh, Sharding, size_of
from compiler.hlo.types import PRED, S32, Array
from fuzzer.case.inputs import Inputs
from fuzzer.oracle.judge import Expectation, expect

# Each program draws one value from each of these.
_ON_PARAMETERS = (0.5, 0.9, 0.9)  # the chance that a parameter has a sharding
_ON_VALUES = (0.15, 0.4, 0.8)  # that a value between has one
_ON_RESULTS = (0.3, 0.9)
_USED_AXES = (0.6, 0.85, 1.0)  # that an axis splits some dimension; along the others, a value is replicated
_UNEVEN = (0.0, 0.5, 1.0)  # that an axis may split a dimension that it does not divide
_KEPT = (0.0, 0.3)  # that a value has the same sharding as the last one of its rank
_OPEN = (0.0, 0.0, 0.0, 0.4)  # that a constraint lets the partitioner split a dimension further
_ON_OTHER_MESH = (0.0,) * 9 + (0.4,)  # that a constraint arranges the same devices in another way
# These chances are the same in every program.
_SHUFFLED_DEVICES = 0.04
_WITH_REGION = 0.15
_PARTLY_MANUAL = 0.12  # of the programs whose mesh has several axes
_INPUTS = 4  # a run costs something on every device, so a program keeps only so many
_LARGEST_IN_REGION = 2048


def _mesh(rng: Random, devices: int) -> Mesh:
    """Of one to three axes."""
    sizes: list[int] = []
    for _ in range(rng.choice((0, 1, 1, 2))):
        if factors := [size for size in range(2, devices) if devices % size == 0]:
            sizes.append(rng.choice(factors))
            devices //= sizes[-1]
    mesh = Mesh((*sizes, devices), tuple("abc"[: len(sizes) + 1]))
    ids = tuple(rng.sample(range(mesh.size), mesh.size))
    is_shuffled = rng.random() < _SHUFFLED_DEVICES and list(ids) != sorted(ids)
    return replace(mesh, device_ids=ids) if is_shuffled else mesh


@dataclass
class _Placer:
    rng: Random
    mesh: Mesh
    used_axes: float
    uneven: float
    kept: float
    manual: Axes = ()  # inside a region, the axes that are no longer the partitioner's

    def __post_init__(self) -> None:
        self._last: dict[int, Sharding] = {}

    def sharding(self, dims: Dims, evenly: bool = False) -> Sharding:
        rng, rank = self.rng, len(dims)
        if not evenly and rank in self._last and rng.random() < self.kept:
            return self._last[rank]
        split: list[Axes] = [()] * rank
        free = [axis for axis in self.mesh.axes if axis not in self.manual]
        for axis in rng.sample(free, len(free)):
            any_size = not evenly and rng.random() < self.uneven
            fitting = [k for k in range(rank) if any_size or dims[k] % size_of((*split[k], axis)) == 0]
            if fitting and rng.random() < self.used_axes:
                split[rng.choice(fitting)] += (axis,)
        self._last[rank] = Sharding(self.mesh, tuple(split), self.manual)
        return self._last[rank]


@dataclass
class _Body:
    """What one device does in a manual region. `varying` holds the axes along which devices may differ."""

    rng: Random
    mesh: Mesh
    varying: set[Axis]

    def _axes(self) -> Axes:
        return tuple(self.rng.sample(self.mesh.axes, self.rng.randint(1, len(self.mesh.axes))))

    def _collective(self, opcode: str, x: Instruction, axes: Axes, **attrs: object) -> Instruction:
        if "use_global_device_ids" in OPS[opcode].attrs:
            attrs["use_global_device_ids"] = True
        groups = ReplicaGroups.listed(self.mesh.groups(axes))
        return b.make(opcode, x, channel_id=1, replica_groups=groups, **attrs)  # type: ignore[arg-type]

    def _reducer(self, x: Instruction) -> Computation:
        opcodes = ("or", "and") if x.type is PRED else ("add", "add", "maximum", "minimum", "multiply")
        return b.reducer("add" if x.type.is_complex else self.rng.choice(opcodes), x.type)

    def _divisible(self, x: Instruction, axes: Axes) -> tuple[int] | None:
        fitting = [k for k, size in enumerate(x.dims) if size % size_of(axes) == 0]
        return (self.rng.choice(fitting),) if fitting else None

    def all_reduce(self, x: Instruction) -> Instruction:
        axes = self._axes()
        self.varying -= set(axes)
        return self._collective("all-reduce", x, axes, to_apply=self._reducer(x))

    def all_gather(self, x: Instruction) -> Instruction:
        axes = self._axes()
        self.varying -= set(axes)
        return self._collective("all-gather", x, axes, dimensions=(self.rng.randrange(x.shape.rank),))

    def reduce_scatter(self, x: Instruction) -> Instruction:
        axes = self._axes()
        if not (dimensions := self._divisible(x, axes)):
            return self.all_reduce(x)
        self.varying |= set(axes)
        return self._collective("reduce-scatter", x, axes, dimensions=dimensions, to_apply=self._reducer(x))

    def all_to_all(self, x: Instruction) -> Instruction:
        axes = self._axes()
        if not (dimensions := self._divisible(x, axes)):
            return self.all_gather(x)
        self.varying |= set(axes)
        return self._collective("all-to-all", x, axes, dimensions=dimensions)

    def permute(self, x: Instruction) -> Instruction:
        """The same exchange in each group. Some devices may receive nothing."""
        axes = self._axes()
        places = range(size_of(axes))
        pairs = list(zip(places, self.rng.sample(places, len(places)), strict=True))
        pairs = pairs[: self.rng.choice((len(pairs), self.rng.randint(1, len(pairs))))]
        listed = tuple((group[k], group[to]) for group in self.mesh.groups(axes) for k, to in pairs)
        self.varying |= set(axes)
        return b.make("collective-permute", x, channel_id=1, source_target_pairs=listed)

    def add_own_number(self, x: Instruction) -> Instruction:
        self.varying |= set(self.mesh.axes)
        number = b.convert(b.convert(b.make("partition-id"), S32), x.type)
        return _sum(x, b.broadcast(number, x.dims))

    def transpose(self, x: Instruction) -> Instruction:
        return b.transpose(x, self.rng.sample(range(x.shape.rank), x.shape.rank))

    def ring(self, x: Instruction) -> Instruction:
        """A loop that passes a value on, and sums what comes by."""

        def step(_: Instruction, passed: Instruction, total: Instruction) -> Sequence[Instruction]:
            received = self.permute(passed)
            return received, _sum(total, received)

        return b.counted_loop(S32, self.rng.randint(1, 3), [x, x], step)[1]

    def work(self, x: Instruction) -> Instruction:
        steps: Sequence[Callable[[Instruction], Instruction]] = (
            *(self.all_reduce, self.all_gather, self.reduce_scatter, self.all_to_all, self.permute),
            *(self.add_own_number, self.transpose, self.ring),
        )
        for step in self.rng.choices(steps, k=self.rng.randint(1, 4)):
            x = step(x) if x.shape.size <= _LARGEST_IN_REGION else x
        return x


def _sum(x: Instruction, y: Instruction) -> Instruction:
    return b.make("xor" if x.type is PRED else "add", x, y)


def _region(placer: _Placer, x: Instruction) -> Instruction:
    given = placer.sharding(x.dims, evenly=True)
    body = _Body(placer.rng, placer.mesh, {axis for axes in given.dims for axis in axes})
    computation = b.computation("on_each_device", [x.shape.with_dims(given.local_dims(x.dims))], body.work)
    dims = [tuple(axis for axis in axes if axis in body.varying) for axes in given.dims]
    for axis in sorted(body.varying.difference(*dims)):
        dims[placer.rng.randrange(len(dims))] += (axis,)
    return regions.manual_region(computation, [x], [given], [Sharding(placer.mesh, tuple(dims))])


def _with_region(placer: _Placer, module: Module) -> Module:
    """The region's result takes the place of its operand if it has the same shape, or else is a result."""
    entry = module.entry
    fitting = [i for i in entry.live if i.shape.rank and i.type.bits >= 8 and i.shape.size > 0]
    if not fitting:
        return module
    chosen = placer.rng.choice(fitting)
    region = _region(placer, chosen)
    if region.shape != chosen.shape:
        root = b.make("tuple", *b.elements(entry.root), region)
    else:
        new = {chosen: region}
        for i in entry.live:
            if i is not chosen:
                new[i] = i.with_operands(new[operand] for operand in i.operands)
        root = new[entry.root]
    return module.with_entry(Computation.of(entry.name, root, entry.parameters))


def _with_shardings(placer: _Placer, module: Module) -> Module:
    rng = placer.rng
    on_parameters, on_values, on_results = map(rng.choice, (_ON_PARAMETERS, _ON_VALUES, _ON_RESULTS))
    left_open, on_other_mesh = map(rng.choice, (_OPEN, _ON_OTHER_MESH))
    other = placer if placer.manual else replace(placer, mesh=_mesh(rng, placer.mesh.size))

    def placed(x: Instruction, chance: float) -> Instruction:
        if not x.shape.rank or rng.random() >= chance:
            return x
        sharding = (other if rng.random() < on_other_mesh else placer).sharding(x.dims)
        open_dims = [k for k in range(x.shape.rank) if rng.random() < left_open]
        return regions.constrained(x, notation.with_open_dims(sharding, open_dims))

    def place_values(computation: Computation, is_entry: bool = False) -> Computation:
        done: dict[Instruction, Instruction] = {}
        results = b.elements(computation.root) if computation.root.opcode == "tuple" else [computation.root]
        for old in dict.fromkeys((*computation.parameters, *computation.live)):
            i = old.with_operands(done[operand] for operand in old.operands)
            if is_entry and i.opcode == "parameter":
                is_placed = i.shape.rank and rng.random() < on_parameters
                done[old] = regions.sharded(i, [placer.sharding(i.dims)]) if is_placed else i
            else:
                done[old] = placed(i, on_results if is_entry and old in results else on_values)
        kept = [done[p] if is_entry else p for p in computation.parameters]
        return Computation.of(computation.name, done[computation.root], kept)

    def within(i: Instruction) -> Instruction | None:
        """Loops, branches and calls are partitioned too. A reducer is not."""
        if OPS[i.opcode].family is not Family.CONTROL:
            return None
        return with_callees(i, lambda callee: place_values(rewrite(callee, within)))

    return module.with_entry(place_values(rewrite(module.entry, within), is_entry=not placer.manual))


def _partly_manual(placer: _Placer, module: Module, inputs: Inputs) -> tuple[Module, Inputs]:
    """The whole program in a region with one manual axis. Each place along that has an input of its own."""
    mesh, axis = placer.mesh, placer.rng.choice(placer.mesh.axes)
    entry = _with_shardings(replace(placer, manual=(axis,)), module).entry

    def by_place(shape: Shape) -> Sharding:
        return Sharding(mesh, ((axis,), *[()] * (shape.rank - 1)) if shape.rank else ())

    def joined(x: Array) -> Array:
        return np.concatenate([np.roll(x, k, 0) for k in range(axis.size)], 1) if x.ndim > 1 else x

    results = [x if x.dims else b.reshape(x, [1]) for x in b.leaves(entry.root)]
    body = Computation.of("on_each_group", b.pack(results), entry.parameters)
    arrays, ins = list(map(joined, inputs.arrays)), list(map(by_place, module.argument_shapes))
    wholes = (shape.with_dims(x.shape[1:]) for shape, x in zip(module.argument_shapes, arrays, strict=True))
    parameters = [b.parameter(k, shape) for k, shape in enumerate(wholes)]
    region = regions.manual_region(body, parameters, ins, [by_place(x.shape) for x in results], (axis,))
    entry = Computation.of(entry.name, b.pack(b.leaves(region)), parameters)
    return module.with_entry(entry), Inputs(arrays, inputs.count)


def shard(rng: Random, module: Module, expectation: Expectation, devices: int) -> tuple[Module, Expectation]:
    """The program is judged anew, since a region changes its values, and several devices may round more."""
    placer = _Placer(rng, _mesh(rng, devices), rng.choice(_USED_AXES), rng.choice(_UNEVEN), rng.choice(_KEPT))
    count = expectation.inputs.count
    rows = sorted(rng.sample(range(count), min(count, _INPUTS)))
    inputs = expectation.inputs.take(rows)
    module = replace(module, annotations=(("num_partitions", str(devices)),))
    if rows and len(placer.mesh.sizes) > 1 and rng.random() < _PARTLY_MANUAL:
        module, inputs = _partly_manual(placer, module, inputs)
        return module, expect(module, inputs, expectation.freedoms)
    module = _with_shardings(placer, module)
    if rows and rng.random() < _WITH_REGION:
        module = _with_region(placer, module)
    return module, expect(module, inputs, expectation.freedoms) if rows else expectation
