"""Finds the known cause that a failure shares."""

from collections.abc import Iterable

from fuzzer.targets.cause import Cause, Grouping
from fuzzer.targets.registry import KINDS


def grouping_of(component: str) -> Grouping:
    return KINDS[component].grouping if component in KINDS else Grouping()


def closest(cause: Cause, known: Iterable[tuple[int, Cause]]) -> int | None:
    """The id of the likest known cause, if any is the same. Of equals, the oldest wins."""
    compare = grouping_of(cause.component).likeness
    likeness, found = max(((compare(cause, other), -number) for number, other in known), default=(0, 0))
    return -found if likeness else None
