"""What a hunt checks: which programs, under which settings."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

from compiler.hlo.parser import parse
from fuzzer.generate.profile import EVEN
from fuzzer.generate.program import Program, generate, splice
from fuzzer.targets.registry import open_target
from fuzzer.targets.settings import LLVM_ONLY, XLA_ONLY, Values
from fuzzer.targets.target import Target, Trial


def program_seed(seed: int, number: int) -> int:
    """The first program of a hunt has the hunt's seed. Hunts with different seeds share no others."""
    return int.from_bytes(hashlib.sha256(f"{seed} {number}".encode()).digest()[:7]) if number else seed


@dataclass(frozen=True)
class Quarry:
    """What is being hunted."""

    target: str
    pins: Values = field(default_factory=dict)
    baseline: str | None = None
    all_ops: bool = False  # use the even profile in place of the target's own

    @staticmethod
    def checked(spec: str, pins: Values, baseline: str | None = None, all_ops: bool = False) -> "Quarry":
        """Raises UserError now for whatever would stop a worker later."""
        target = open_target(spec)
        target.require_runnable(target.resolve(pins))
        return Quarry(target.spec, pins, baseline and open_target(baseline).spec, all_ops)


def share_out(pins: Values, specs: Sequence[str]) -> list[Values]:
    """For each target. With targets of both kinds, each takes only the pins that apply to it."""
    foreign = [LLVM_ONLY if open_target(spec).component == "xla" else XLA_ONLY for spec in specs]
    mixed = len(set(foreign)) > 1
    return [{name: pins[name] for name in pins if not (mixed and name in names)} for names in foreign]


@dataclass(frozen=True)
class Batch:
    quarry: Quarry
    seed: int
    first: int  # the number of its first program in the hunt
    count: int
    deadline: float = float("inf")  # by time.time()
    pieces: Sequence[str] = ()  # of the user's corpus, to make the programs from


class Planned(NamedTuple):
    seed: int
    program: Program
    trials: Sequence[Trial]  # none if no input is safe to run


def plan(target: Target, batch: Batch) -> Iterator[list[Planned]]:
    """In groups that it pays to run in one go.

    Each program is generated and interpreted once, and its IR is reused under several settings.
    """
    rng, pins = Random(f"{batch.seed} {batch.first}"), batch.quarry.pins
    variants = target.variants(rng, pins)
    scope = target.scope(variants[0])
    scope = replace(scope, profile=EVEN) if batch.quarry.all_ops else scope

    pieces = [parse(text) for text in batch.pieces]

    def planned(number: int) -> Planned:
        seed = program_seed(batch.seed, number)
        program = splice(seed, scope, pieces) if pieces else generate(seed, scope)
        module, inputs = program.module, program.expectation.inputs
        styled = target.restyled(rng, pins, module, variants) if inputs.count else ()
        return Planned(seed, program, [Trial(module, settings, inputs) for settings in styled])

    numbers, step = range(batch.first, batch.first + batch.count), target.together(variants[0])
    for start in range(0, len(numbers), step):
        yield [planned(number) for number in numbers[start : start + step]]
