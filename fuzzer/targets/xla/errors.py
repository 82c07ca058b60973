"""Tells an exception by which XLA refuses a program from one that shows a fault in XLA."""

import re

from fuzzer.targets.sandbox.client import Reply
from fuzzer.targets.trial import Ending, Outcome

_STATUS = re.compile(r"([A-Z_]{7,}): ")
_FROM_CPP = ("RuntimeError", "IndexError")  # what jaxlib makes of std::exception and std::out_of_range
_REFUSING_STATUSES = ("UNIMPLEMENTED", "NOT_FOUND", "RESOURCE_EXHAUSTED")
# XLA often says that it lacks something under a status that should mean a fault. Its verifier uses such
# words too, about what a pass has made.
_LACKS = (
    r"not (?:yet |currently )?(?:support|implement)|unsupported|unimplemented|only supports?\b"
    r"|Failed to parse|failed to legalize|can't be translated|No such compile option|\bFFI\b"
)
REFUSAL = rf"(?i)^(?:{'|'.join(_REFUSING_STATUSES)}|(?!.*during context \[).*(?:{_LACKS}))"
_FAILED_CHECK = re.compile(r"RET_CHECK failure \((?:\S*/)?(\S+:\d+)\) ([^\n]*)")
_VERIFIER = re.compile(r"during context \[[^\]]*\]: ([^\n]*)")
_AFTER_PASS = re.compile(r"Failed after ([^\n]+)")
_OFFENDER = re.compile(r" = [^=\n]*? ([a-z][a-z-]*)\(")
_PARTICULARS = re.compile(r"[:,]? ?(?:%|\(?[a-z]+\d*\[|\{).*")  # from the first instruction or shape on
_MLIR_PLACE = re.compile(r"<unknown>:0: error: (?:loc\(.*?\): )?")


def _without_particulars(text: str) -> str:
    return _PARTICULARS.sub("", _MLIR_PLACE.sub("", text))[:120].rstrip(":. ")


def _fault(error: str, message: str, phase: str) -> str | None:
    """One line that is the same for every program that meets this fault; None for a refusal."""
    status, first_line = _STATUS.match(message), message.partition("\n")[0]
    if not status and error in _FROM_CPP and phase == "compile":
        return f"uncaught C++ exception: {_without_particulars(first_line)}"
    if not status or status[1] in _REFUSING_STATUSES or phase in ("start", "parse"):
        return None
    after, failed_check = _AFTER_PASS.search(message), _FAILED_CHECK.search(first_line)
    verifier = _VERIFIER.search(first_line)
    if verifier and after and after[1].strip() != "pipeline-start":
        offender = _OFFENDER.search(message)
        complaint = _without_particulars(failed_check[2] if failed_check else verifier[1])
        return f"invalid HLO after {after[1].strip()}{f', in {offender[1]}' if offender else ''}: {complaint}"
    if re.search(REFUSAL, first_line) or "Failed to parse using StableHLO" in message:
        return None
    if failed_check:
        return f"{failed_check[1]}] RET_CHECK failure: {_without_particulars(failed_check[2])}"
    # Before any pass has run, a complaint means that XLA's rules for a valid program are stricter than ours.
    if verifier or phase == "import":
        return None
    return f"internal error: {_without_particulars(first_line[status.end() :])}"


def outcome_of_exception(reply: Reply) -> Outcome:
    message = reply.message.strip()
    first_line = message.partition("\n")[0][:300]
    if fault := _fault(reply.error, message, reply.phase):
        phase = "run" if reply.phase == "run" else "compile"
        return Outcome(Ending.CRASHED, detail=f"{fault}\n{first_line}", phase=phase, log=reply.log)
    return Outcome(Ending.REFUSED, detail=f"XLA refused: {first_line}")
