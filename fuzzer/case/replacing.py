"""Writes files whose names hlofuzz chooses, without losing what a folder already holds."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from compiler.errors import UserError
from fuzzer.case.case import CaseFile, sidecar_path
from fuzzer.case.files import write_together


def write_new(files: Mapping[Path, bytes], force: bool = False, stale: Iterable[Path] = ()) -> None:
    """Refuses to change a file, or to leave a `stale` one beside them. `force` replaces and removes."""
    removed = [path for path in stale if path not in files and path.is_file()]
    changed = [path for path, data in files.items() if path.is_file() and not _holds(path, data)]
    if (changed or removed) and not force:
        actions = [
            f"{verb} {', '.join(map(str, paths))}"
            for verb, paths in (("replace", changed), ("remove", removed))
            if paths
        ]
        raise UserError(f"this would {' and '.join(actions)}; choose another folder, or give --force")
    write_together(files)
    for path in removed:
        path.unlink()


def _holds(path: Path, data: bytes) -> bool:
    return path.stat().st_size == len(data) and path.read_bytes() == data


def case_files(path: Path, file: CaseFile) -> dict[Path, bytes]:
    sidecar = {} if file.sidecar is None else {sidecar_path(path): file.sidecar}
    return {**sidecar, path: file.text.encode()}
