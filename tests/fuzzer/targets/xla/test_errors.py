import pytest

from fuzzer.targets.cause import crash_kind
from fuzzer.targets.sandbox.client import Reply
from fuzzer.targets.sandbox.server import PHASE
from fuzzer.targets.trial import Ending
from fuzzer.targets.xla.errors import outcome_of_exception

VERIFIER = "INTERNAL: during context [hlo verifier]: "


def outcome(message, phase="compile", error="JaxRuntimeError"):
    return outcome_of_exception(Reply(log=f"{PHASE}{phase}\n", error=error, message=message))


@pytest.mark.parametrize(
    ("message", "phase"),
    [
        ("UNIMPLEMENTED: Unsupported reduction computation: %r", "compile"),
        ("NOT_FOUND: No registered implementation for untyped custom call to f for Host", "compile"),
        ("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes.", "run"),
        ("INVALID_ARGUMENT: Algorithm not supported by the CPU backend", "compile"),
        ("INVALID_ARGUMENT: Syntax error: expects opcode but sees: fma", "parse"),
        ("UNKNOWN: -:1:1: error: custom op is unknown\nFailed to parse using StableHLO v1.17.0", "compile"),
        (
            f"{VERIFIER}Seen floating point types of different precisions\nFailed after pipeline-start",
            "compile",
        ),
    ],
)
def test_a_refusal(message, phase):
    assert outcome(message, phase).ending is Ending.REFUSED


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("INTERNAL: RET_CHECK failure (external/xla+/xla/service/a.cc:12) x == y (1 vs. 2)", "a.cc:12"),
        (
            f"{VERIFIER}Expected a shape equal to s32[5,2]:\n%s.1 = s32[5] slice(%x)\nFailed after algsimp",
            "invalid HLO after algsimp, in slice: Expected a shape equal to",
        ),
        (
            f"{VERIFIER}The backend does not support that: %i = s32[3] iota()\nFailed after topk-decomposer",
            "invalid HLO after topk-decomposer, in iota: The backend does not support that",
        ),
        ("INVALID_ARGUMENT: Cannot concatenate s32[2] with s32[3,1]", "internal error: Cannot concatenate"),
    ],
)
def test_a_fault_is_a_crash_without_the_program_s_particulars(message, kind):
    found = outcome(message)
    assert (found.ending, found.phase, crash_kind(found.detail)) == (Ending.CRASHED, "compile", kind)


def test_an_exception_from_cpp_is_a_crash_and_one_from_python_is_not():
    assert outcome("bad_optional_access", error="RuntimeError").ending is Ending.CRASHED
    assert outcome("object has no attribute 'x'", error="AttributeError").ending is Ending.REFUSED
