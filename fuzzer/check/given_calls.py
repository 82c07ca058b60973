"""Judges the rest of a program that has custom calls which the target knows and the reference does not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from compiler.errors import UnsupportedError
from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module
from compiler.hlo.ops.calls import call_target, is_known_call
from compiler.hlo.ops.spmd import spans_devices
from compiler.hlo.rewrite import inline, rewrite_module
from compiler.hlo.verifier import require_runnable
from fuzzer.case.inputs import Inputs
from fuzzer.generate.inputs import choose_inputs
from fuzzer.oracle.judge import expect
from fuzzer.targets.result import Result, judge
from fuzzer.targets.settings import Settings
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Ending, Trial

_CHOSEN_INPUTS = 4  # the first few are ordinary values, which a library is the least likely to refuse


def is_unknown_call(i: Instruction) -> bool:
    return i.opcode == "custom-call" and not is_known_call(i) and not spans_devices(i)


def _unknown_within(computation: Computation) -> list[Instruction]:
    return [
        i for each in (*computation.callees, computation) for i in each.instructions if is_unknown_call(i)
    ]


def _inlined(i: Instruction) -> Instruction | None:
    is_plain_call = i.opcode in ("call", "fusion") and not any(
        "inlineable" in text for _, text in i.annotations
    )
    return inline(i.called()[0], i.operands) if is_plain_call and _unknown_within(i.called()[0]) else None


def _with_results(
    module: Module, results: Sequence[Instruction], parameters: Sequence[Instruction]
) -> Module:
    return module.with_entry(Computation.of(module.entry.name, b.make("tuple", *results), parameters))


def _without_calls(module: Module, calls: Sequence[Instruction], results: Sequence[Instruction]) -> Module:
    """Each array that the calls give is one more parameter."""
    parameters, new = list(module.entry.parameters), dict[Instruction, Instruction]()
    for call in calls:
        shapes = enumerate(call.shape.leaves(), len(parameters))
        given = [replace(b.parameter(k, shape), name=f"given_{call.name}") for k, shape in shapes]
        parameters += given
        new[call] = b.nested(call.shape, iter(given))
    for i in Computation.of("", b.make("tuple", *results)).instructions:
        if i not in new:
            new[i] = i.with_operands(new[operand] for operand in i.operands)
    return _with_results(module, [new[x] for x in results], parameters)


@dataclass(frozen=True)
class Given:
    module: Module  # without the calls. It takes their results as arguments, and gives their operands too
    inputs: Inputs | None
    remark: str = ""
    doubt: str = ""  # what was wrong in the run that had the calls in place

    def applied_to(self, result: Result) -> Result:
        result = result.inconclusive(self.doubt) if self.doubt and result.verdict.is_pass else result
        return replace(result, remarks=(*result.remarks, self.remark)) if self.remark else result


def take_as_given(
    target: Target, module: Module, inputs: Inputs | None, settings: Settings, seed: int
) -> Given:
    """Runs the program as it is, to learn what the calls give. A program without any stays the same."""
    require_runnable(module, is_unknown_call)
    if not (names := ", ".join(dict.fromkeys(map(call_target, _unknown_within(module.entry))))):
        return Given(module, inputs)
    module = rewrite_module(module, _inlined)
    if nested := [i for callee in module.entry.callees for i in callee.live if is_unknown_call(i)]:
        raise UnsupportedError(
            f'unsupported op: custom-call to "{call_target(nested[0])}" in a loop, branch or manual region'
        )
    calls = [i for i in module.entry.live if is_unknown_call(i)]
    operands = [leaf for call in calls for operand in call.operands for leaf in b.leaves(operand)]
    judged = [*b.leaves(module.entry.root), *(x for x in operands if x.shape.is_array)]
    given = [leaf for call in calls for leaf in b.leaves(call)]
    inputs = inputs or choose_inputs(module, seed, most=_CHOSEN_INPUTS)
    whole = _with_results(module, [*judged, *given], module.entry.parameters)
    (outcome,) = target.run([Trial(whole, settings, inputs)], fresh=True)
    if outcome.ending is not Ending.RAN:
        raise UnsupportedError(f"unsupported op: custom-call to {names}; on {target.name}: {outcome.detail}")
    rest = Trial(
        _without_calls(module, calls, judged),
        settings,
        Inputs([*inputs.arrays, *outcome.results[len(judged) :]], inputs.count),
    )
    expectation = expect(rest.module, rest.inputs, target.freedoms(settings))
    seen = [x[expectation.rows] for x in outcome.results[: len(judged)]]
    in_place = judge(rest, expectation, replace(outcome, results=seen, other_replicas=()))
    return Given(
        rest.module,
        rest.inputs,
        f"What the custom calls to {names} gave on {target.name} was taken as given, and not judged. "
        "Their operands and the rest of the program were.",
        f"it passes only without its custom calls. With them: {in_place.describe()}"
        if in_place.verdict.is_failure
        else "",
    )
