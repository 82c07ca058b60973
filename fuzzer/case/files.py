"""Writing files so that a reader, or a kill, never meets half of one."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from compiler.errors import UserError


def write_together(files: Mapping[Path, bytes]) -> None:
    """If one cannot be written, none replaces what was there."""
    ready: dict[Path, Path] = {}
    try:
        for path, data in files.items():
            if path.exists() and not path.is_file():  # such as /dev/stdout
                path.write_bytes(data)
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            ready[path] = path.with_name(f".{path.name}.{os.getpid()}")
            ready[path].write_bytes(data)
        for path, unfinished in ready.items():
            unfinished.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    finally:
        for unfinished in ready.values():
            with suppress(OSError):
                unfinished.unlink()


def write_atomically(path: Path, data: bytes) -> None:
    write_together({path: data})
