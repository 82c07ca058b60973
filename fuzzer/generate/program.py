"""From a seed to a program, its inputs, and what it may give on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

import numpy as np

from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module, post_order
from compiler.hlo.rewrite import rewrite
from compiler.hlo.shape import Shape
from compiler.hlo.types import F32
from fuzzer.case.inputs import Inputs
from fuzzer.generate import moves  # noqa: F401  (registers them)
from fuzzer.generate.draft import Draft
from fuzzer.generate.graft import graft, largest_parameter, retyped
from fuzzer.generate.policy import Policy, Scope
from fuzzer.generate.sharding import shard
from fuzzer.oracle.judge import Expectation


@dataclass(frozen=True)
class Program:
    module: Module
    expectation: Expectation


def finish(g: Draft, name: str) -> Program:
    """Everything that is not used further becomes a result."""
    outputs = list(g.ends)
    worked = [x for x in g.pool if x.operands and x not in outputs]
    if worked and g.chance(g.profile.used_result):
        outputs.append(g.rng.choice(worked))
    root = b.pack(outputs)
    order = post_order([root])
    parameters = {x: k for k, x in enumerate(x for x in order if x.opcode == "parameter")}
    # A bitcast's meaning rests on layouts, and has been worked out with the ones that there are.
    layouts = 0 if any(x.opcode == "bitcast" for x in g.kept) else g.policy.layouts

    def finalize(x: Instruction) -> Instruction | None:
        if x in parameters:
            return x.with_attrs(number=parameters[x])
        if layouts and x.shape.rank > 1 and x.operands and g.chance(layouts):
            return replace(x, shape=replace(x.shape, layout=g.shuffled(x.shape.rank)))
        return None

    entry = rewrite(Computation("main", tuple(order), root), finalize)
    count = g.count if parameters else 1
    inputs = Inputs([g.arguments[x] for x in parameters], count)
    g.oracle.unsafe, g.oracle.steps = g.oracle.unsafe[:count], 0
    results = [g.value(x)[:count] for x in outputs]
    module, expectation = Module(name, entry), Expectation.of(g.oracle, inputs, results)
    if (devices := g.policy.scope.devices) > 1:
        module, expectation = shard(g.rng, module, expectation, devices)
    return Program(module, expectation)


def _name(seed: int) -> str:
    return f"seed_{seed}".replace("-", "_")


def generate(seed: int, scope: Scope = Scope()) -> Program:  # noqa: B008
    rng = Random(seed)
    g = Draft(rng, Policy.draw(rng, scope))
    with np.errstate(all="ignore"):
        g.start(g.argument(Shape(g.type() or F32, g.policy.dims)))
        g.grow(g.policy.instructions)
        return finish(g, _name(seed))


def splice(seed: int, scope: Scope, pieces: Sequence[Module]) -> Program:
    """One or two pieces of other programs, mutated, with a little new work around them."""
    rng = Random(seed)
    chosen = rng.choices(pieces, k=rng.choice((1, 1, 2)))
    policy = Policy.draw(rng, scope, largest_parameter(chosen[0]).dims)
    largest = max(leaf.size for piece in chosen for i in piece.entry.live for leaf in i.shape.leaves())
    g = Draft(rng, replace(policy, largest=max(policy.largest, largest)))
    with np.errstate(all="ignore"):
        chosen = [retyped(g, piece) for piece in chosen]
        first = largest_parameter(chosen[0]).shape
        g.start(g.argument(first.with_type(F32) if first.type.name in scope.without_types else first))
        for piece in chosen:
            if g.chance(0.3):
                g.grow(len(g.kept) + 1)
            graft(g, g.ends[-1], piece)
        g.grow(len(g.kept) + rng.choice((0, 0, 1, 3)))
        return finish(g, _name(seed))
