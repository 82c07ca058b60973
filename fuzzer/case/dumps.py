"""Finds the programs in a folder that XLA or JAX dumped, or in a zip archive of one."""

import io
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from compiler.errors import LimitError, UserError
from compiler.hlo import limits, pasted

ZIP_MAGIC = b"PK\3\4"
# A program's files, best first: as XLA was given it, as XLA left it, and as JAX handed it over.
_PROGRAM_FILES = (
    re.compile(r"((?:\d+\.)?module_\d+\..*)\.before_optimizations\.txt"),
    re.compile(r"((?:\d+\.)?module_\d+\..*)\.(?:\w+|sm_[\d.]+\w+)after_optimizations\.txt"),
    re.compile(r"(jax_ir\d+_.*)\.mlir"),
)


def _programs(paths: Iterable[str], source: str) -> dict[str, str]:
    """Each program's name, under the path of its file, in the order that they were compiled."""
    paths = list(paths)
    for pattern in _PROGRAM_FILES:
        matches = ((pattern.fullmatch(PurePosixPath(path).name), path) for path in paths)
        if found := {path: match[1] for match, path in matches if match}:
            return dict(sorted(found.items(), key=lambda pair: _numbers_first(pair[1])))
    raise UserError(f"{source} holds no dumped program; XLA writes them with XLA_FLAGS=--xla_dump_to=FOLDER")


def _numbers_first(name: str) -> tuple[list[int], str]:
    return [int(digits) for digits in re.findall(r"\d{1,18}", name)], name


def _choose(programs: dict[str, str], source: str, number: int | None) -> str:
    return list(programs)[pasted.chosen_index(list(programs.values()), source, number)]


def _programs_in(folder: Path) -> dict[str, str]:
    try:
        return _programs([path.name for path in folder.iterdir()], str(folder))
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}") from None


def program_files(folder: Path) -> list[Path]:
    return [folder / name for name in _programs_in(folder)]


def chosen_file(folder: Path, number: int | None) -> Path:
    return folder / _choose(_programs_in(folder), str(folder), number)


def chosen_member(data: bytes, source: str, number: int | None, limit: int = limits.TEXT_BYTES) -> bytes:
    """The contents of one program's file in a zip archive, if they are within `limit` bytes."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            name = _choose(_programs(archive.namelist(), source), source, number)
            if archive.getinfo(name).file_size > limit:
                raise LimitError(f"{source}: {name} is past the limit of {limit >> 20} MiB")
            with archive.open(name) as member:
                return member.read(limit)
    except UserError:
        raise
    except Exception as error:  # each decompressor has its own
        raise UserError(f"{source}: cannot read it as a zip archive: {str(error)[:200]}") from None
