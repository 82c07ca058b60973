"""For a compiler that is a Python package, and may be installed for another interpreter than ours."""

import os
import shutil
import sys
from collections.abc import Sequence

import numpy as np

from compiler.errors import UserError
from compiler.hlo.ir import Module
from compiler.hlo.types import PRED, Array


def find_python(argument: str, package: str) -> str:
    """The interpreter that follows a spec's colon, or else ours."""
    python = shutil.which(os.path.expanduser(argument)) if argument else sys.executable
    if not python:
        raise UserError(f"{argument} is not a program; give the python of an environment that has {package}")
    return os.path.abspath(python)  # not resolved: a virtual environment's is a link out of it


def buffers(arrays: Sequence[Array]) -> list[tuple[str, tuple[int, ...], bytes]]:
    """As built-in types, since the other interpreter's numpy may not read our numpy's pickles."""
    return [(x.dtype.name, x.shape, x.tobytes()) for x in arrays]


def results_from_bytes(module: Module, rows: Sequence[Sequence[bytes]]) -> list[Array]:
    """`rows` has the bytes of each result for each input. A sub-byte element has a byte to itself."""
    results = []
    for k, shape in enumerate(module.result_shapes):
        raw: Array = np.frombuffer(b"".join(row[k] for row in rows), np.uint8)
        raw = raw != 0 if shape.type is PRED else raw & (1 << min(shape.type.bits, 8)) - 1
        results.append(raw.view(shape.type.dtype).reshape(len(rows), *shape.dims))
    return results
