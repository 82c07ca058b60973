"""Turns the caller's function and arguments into a request. Nothing is compiled or run here."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def _flag_options() -> dict[str, str]:
    flags = (word.lstrip("-").partition("=") for word in shlex.split(os.environ.get("XLA_FLAGS", "")))
    return {name: value if equals else "true" for name, equals, value in flags}


def _from_function(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    import jax  # a path can be checked without it

    def on_host(leaf: Any) -> Any:
        if isinstance(leaf, jax.core.Tracer):
            raise TypeError("hlofuzz needs real arguments; call it outside jit, grad and vmap")
        if isinstance(leaf, jax.ShapeDtypeStruct):
            return None
        if isinstance(leaf, getattr(jax, "Ref", ())):  # older releases have no mutable arrays
            leaf = jax.ref.get(leaf)
        if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            leaf = jax.random.key_data(leaf)
        return np.asarray(leaf)

    # A wrapper that merely copied a jitted function's attributes is a function of its own.
    is_jitted = isinstance(function, type(jax.jit(len)))
    jitted = function if is_jitted else jax.jit(function)
    lowered = jitted.trace(*args, **kwargs).lower(lowering_platforms=("cpu",))
    # JAX has no public way to ask which arguments are static, nor which it dropped as unused.
    info, kept = jitted._jit_info, lowered._lowering.compile_args["kept_var_idx"]
    static = {number % len(args) for number in info.static_argnums or () if -len(args) <= number < len(args)}
    leaves = jax.tree.leaves(
        (
            [x for number, x in enumerate(args) if number not in static],
            {name: x for name, x in kwargs.items() if name not in (info.static_argnames or ())},
        )
    )
    arguments = [on_host(leaf) for number, leaf in enumerate(leaves) if number in kept]
    return {
        "name": getattr(getattr(function, "func", function), "__name__", "the function"),
        "stablehlo": lowered.as_text(debug_info=True),
        "arguments": None if any(x is None for x in arguments) else arguments,
        "options": dict(getattr(info, "compiler_options_kvs", ())),
        "flags": _flag_options(),
        "platform": jax.default_backend(),
    }


def lower(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `fuzzer.triage.python_check.Request`, but for the target."""
    if not isinstance(function, str | os.PathLike):
        return _from_function(function, args, kwargs)
    if kwargs:
        raise TypeError(f"a file takes its inputs by position, not as {', '.join(kwargs)}")
    arguments = [np.asarray(x) for x in args] or None
    return {"name": os.fspath(function), "path": os.path.abspath(function), "arguments": arguments}
