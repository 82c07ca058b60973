"""What a hunt checks: which programs, under which settings."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from random import Random
from typing import NamedTuple

from compiler.hlo.ir import Module
from compiler.hlo.parser import parse
from fuzzer.campaign.corpus import pieces_for, shrunk
from fuzzer.case.case import Case
from fuzzer.generate.policy import Scope
from fuzzer.generate.profile import EVEN
from fuzzer.generate.program import Program, generate, splice
from fuzzer.generate.remix import remix
from fuzzer.targets.registry import kind_of, open_target
from fuzzer.targets.settings import Settings, Values
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial
from fuzzer.triage.failure import TargetConfig
from fuzzer.triage.recognition import Known


def program_seed(seed: int, number: int) -> int:
    """The first program of a hunt has the hunt's seed. Hunts with different seeds share no others."""
    return int.from_bytes(hashlib.sha256(f"{seed} {number}".encode()).digest()[:7]) if number else seed


def share_out(pins: Values, specs: Sequence[str]) -> list[Values]:
    """The pins for each target. One is withheld from a target that lacks the setting, if another has it."""
    known = [kind_of(spec).settings_type.defaults() for spec in specs]
    taken = {name for names in known for name in names}
    return [{name: pins[name] for name in pins if name in names or name not in taken} for names in known]


@dataclass(frozen=True)
class Batch:
    config: TargetConfig
    seed: int
    first: int  # the number of its first program in the hunt
    count: int
    deadline: float = float("inf")  # by time.time()
    pieces: Sequence[str] = ()  # of the user's corpus, to make the programs from
    known: Known = ()  # the findings that a failure may repeat
    is_thrifty: bool = False  # whether a failure that one of them explains is spared its reduction


class Planned(NamedTuple):
    seed: int
    program: Program
    trials: Sequence[Trial]  # none if no input is safe to run


def _scope(target: Target, config: TargetConfig, settings: Settings) -> Scope:
    scope = target.scope(settings)
    return replace(scope, profile=EVEN) if config.all_ops else scope


def _maker(config: TargetConfig, scope: Scope, pieces: Sequence[Module]) -> Callable[[int], Program]:
    """From a seed to a program. A corpus is kept to, unless all ops are asked for."""
    if not pieces:
        return partial(generate, scope=scope)
    if config.all_ops:
        return partial(splice, scope=scope, pieces=shrunk(pieces))
    return partial(remix, scope=scope, pieces=pieces)


def plan(target: Target, batch: Batch) -> Iterator[list[Planned]]:
    """In groups that it pays to run in one go.

    Each program is generated and interpreted once, and its IR is reused under several settings.
    """
    rng, pins = Random(f"{batch.seed} {batch.first}"), batch.config.pins
    sampled = target.sample(rng, pins)
    scope = _scope(target, batch.config, sampled[0])

    make = _maker(batch.config, scope, [parse(text) for text in batch.pieces])

    def planned(number: int) -> Planned:
        seed = program_seed(batch.seed, number)
        program = make(seed)
        module, inputs = program.module, program.expectation.inputs
        styled = target.tailor(rng, pins, module, sampled) if inputs.count else ()
        return Planned(seed, program, [Trial(module, settings, inputs) for settings in styled])

    numbers, step = range(batch.first, batch.first + batch.count), target.batch_size(sampled[0])
    for start in range(0, len(numbers), step):
        yield [planned(number) for number in numbers[start : start + step]]


def generated_cases(config: TargetConfig, seed: int, count: int, corpus: Sequence[str]) -> Iterator[Case]:
    """A hunt's programs, each with one input, for `fuzz gen`."""
    target, parsed = open_target(config.target), cache(parse)
    scope = _scope(target, config, target.settings_type.of(config.pins))
    for number in range(count):
        pieces = [parsed(text) for text in pieces_for(corpus, seed, number)]
        own_seed = program_seed(seed, number)
        program = _maker(config, scope, pieces)(own_seed)
        inputs = program.expectation.inputs
        yield Case(program.module, inputs.take([0]) if inputs.count else None, seed=own_seed)
