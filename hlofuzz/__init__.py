"""Tells whether a JAX function is miscompiled, and where. docs/python.md is the manual.

This package imports none of the project's others, whose names the caller's own packages may share.
"""

import os
from collections.abc import Callable
from typing import Any

from hlofuzz._child import ask
from hlofuzz._lowering import lower
from hlofuzz._result import Result

__all__ = ["Result", "assert_agrees", "check"]

Program = Callable[..., Any] | str | os.PathLike[str]


def check(function: Program, /, *args: Any, target: str = "xla", **kwargs: Any) -> Result:
    """Compiles `function(*args, **kwargs)` in another process, and compares it with the reference.

    `function` is a JAX function, jitted or not; or the path of a file that `fuzz check` reads, and
    then any `args` are its inputs. `target` is as for `--target`.
    """
    if not isinstance(target, str):
        raise TypeError("`target` names the compiler; pass the function's own `target` by position")
    return Result(**ask({**lower(function, args, kwargs), "target": target}))


def assert_agrees(function: Program, /, *args: Any, target: str = "xla", **kwargs: Any) -> Result:
    """As `check`, but raises AssertionError, with the report, unless the compiled function agrees."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    result = check(function, *args, target=target, **kwargs)
    if not result.agrees:
        raise AssertionError(f"{result.summary}\n\n{result.report}")
    return result
