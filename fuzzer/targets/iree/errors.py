"""Reads IREE's errors: which are refusals, which show a fault, and which program they are about."""

import re

from fuzzer.targets.sandbox.client import Reply
from fuzzer.targets.trial import Ending, Outcome, died

INVALID_IR = "invalid IR"
_ERROR = re.compile(r"(?m)^.*?\berror: (.*)$")
_LINE = re.compile(r'case\.mlir"?:(\d+)')
_PARTICULARS = re.compile(r"(?:, but | \('|: %|: '| '(?:tensor|memref|vector)<).*")  # types, sizes and ops
_RUNTIME_STATUS = re.compile(r"\b([A-Z_]{7,}); ([^;\n]*)")
_REFUSING_STATUSES = ("UNIMPLEMENTED", "RESOURCE_EXHAUSTED", "INCOMPATIBLE")


def blamed_lines(log: str) -> set[int]:
    """The lines of the source that the errors point at."""
    return {int(number) for error in _ERROR.finditer(log) for number in _LINE.findall(error[0])}


def log_before_error(log: str) -> str:
    return _ERROR.split(log, maxsplit=1)[0]


def first_error(reply: Reply) -> str:
    return error[1][:300] if (error := _ERROR.search(reply.log)) else reply.message


def may_be_the_verifier_s(reply: Reply) -> bool:
    return reply.phase == "compile" and not first_error(reply).startswith(("failed to legalize", "undefined"))


def invalid_ir(reply: Reply) -> Outcome:
    """The first line is the same for every program that meets this fault."""
    error = first_error(reply)
    kind = re.sub(r"\b\d+", "N", _PARTICULARS.sub("", error))
    return Outcome(Ending.CRASHED, detail=f"{INVALID_IR}: {kind}\n{error}", phase="compile", log=reply.log)


def refusal(reply: Reply) -> Outcome:
    return Outcome(Ending.REFUSED, detail=f"IREE refused: {first_error(reply)}")


def failed_run(reply: Reply) -> Outcome:
    """The runtime checks each command that the compiled code gives it. A bad one is wrong code."""
    if reply.status is not None:
        return died(reply)
    status = _RUNTIME_STATUS.search(reply.message)
    if not status or status[1] in _REFUSING_STATUSES:
        return Outcome(Ending.REFUSED, detail=f"IREE's runtime refused: {reply.message[:300]}")
    kind = re.sub(r"\b\d+", "N", status[2].partition(" (")[0])
    detail = f"the runtime reports {status[1]}: {kind}\n{status[2]}"
    return Outcome(Ending.CRASHED, detail=detail, phase="run", log=reply.log)
