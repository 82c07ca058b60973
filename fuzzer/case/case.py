"""A case, and its file: HLO that XLA's parser accepts, with everything else in comments."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from compiler.errors import InvalidHloError, UserError
from compiler.hlo import limits
from compiler.hlo.ir import Module
from compiler.hlo.printer import print_module
from compiler.hlo.spmd.devices import is_partitioned
from compiler.hlo.spmd.partitioned import stacked
from fuzzer.case import arrays, comments, dumps, forms
from fuzzer.case.files import write_atomically
from fuzzer.case.inputs import Inputs
from fuzzer.case.stablehlo import Converter, original_of

_INLINE_BYTES = 4096


@dataclass(frozen=True)
class Case:
    module: Module
    inputs: Inputs | None = None  # one input; or none, for the product to choose
    target: str | None = None  # by kind and release, never by path
    version: str = ""
    settings: Mapping[str, Any] | None = None
    seed: int | None = None
    notes: tuple[str, ...] = field(default=(), compare=False)  # for the reader only

    def reseeded(self, seed: int | None) -> "Case":
        return self if seed is None else replace(self, seed=seed)


@dataclass(frozen=True)
class CaseFile:
    text: str
    sidecar: bytes | None  # the contents of STEM.npz, when the inputs are too large for comments


def serialize(case: Case, inline: bool = False) -> CaseFile:
    """With `inline`, inputs of any size go in the comments."""
    fields: dict[str, object] = {
        "format": comments.FORMAT,
        "target": case.target,
        "version": case.version or None,
    }
    fields |= {"settings": None if case.settings is None else json.dumps(case.settings), "seed": case.seed}
    values, sidecar = case.inputs.row(0) if case.inputs else [], None
    if sum(x.nbytes for x in values) > (limits.TEXT_BYTES // 16 if inline else _INLINE_BYTES):
        sidecar = arrays.to_npz({f"arg{k}": x for k, x in enumerate(values)})
        fields["npz"] = f"sha256 {hashlib.sha256(sidecar).hexdigest()}"
    else:
        fields |= {f"arg{k}": arrays.to_text(x) for k, x in enumerate(values)}
    hlo = print_module(case.module)
    if original := original_of(case.module):
        fields["stablehlo"] = comments.write_original(original, hlo)
    lines = [f"// {line}".rstrip() for note in case.notes for line in note.splitlines()]
    lines += [f"// hlofuzz {name}: {value}" for name, value in fields.items() if value is not None]
    return CaseFile("\n".join([*lines, hlo]), sidecar)


def sidecar_path(path: Path) -> Path:
    return path.with_suffix(".npz")


def write_files(path: Path, file: CaseFile) -> None:
    if file.sidecar is not None:
        write_atomically(sidecar_path(path), file.sidecar)
    write_atomically(path, file.text.encode())


def _settings(text: str) -> dict[str, Any]:
    try:
        given = json.loads(text)
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        raise UserError("the settings comment must be a JSON object on one line")
    return {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}


def _inputs(module: Module, fields: Mapping[str, str], sidecar: Callable[[], bytes | None]) -> Inputs | None:
    shapes, listed = module.argument_shapes, [name for name in fields if name.startswith("arg")]
    if listed and "npz" in fields:
        raise UserError("the comments give the inputs twice, as arrays and as an .npz file; keep one")
    if listed:
        if sorted(listed) != sorted(f"arg{k}" for k in range(len(shapes))):
            raise UserError(
                f"the program takes {len(shapes)} arrays, but the comments give {', '.join(listed)}"
            )
        return Inputs.single(
            [arrays.from_text(fields[f"arg{k}"], s, f"arg{k}") for k, s in enumerate(shapes)]
        )
    data = sidecar() if shapes or "npz" in fields else None
    if "npz" in fields:
        if data is None:
            raise UserError("the inputs are in an .npz file of the same name, which is missing")
        if fields["npz"].split()[-1:] != [hashlib.sha256(data).hexdigest()]:
            raise UserError("the .npz file of the same name is not the one that this case was saved with")
    return None if data is None else Inputs.single(arrays.from_npz(data, shapes))


def case_of(
    program: forms.Program,
    sidecar: Callable[[], bytes | None] = lambda: None,
    with_inputs: bool = True,
    as_written: bool = False,
) -> Case:
    """What each of several devices runs becomes a program on all their arrays, unless `as_written`."""
    module, fields = program.module, program.fields
    with suppress(UserError):  # shardings that cannot be read matter only to a target that uses them
        module = stacked(module) if not as_written and is_partitioned(module) else module
    try:
        if not re.fullmatch(r"[0-9]{1,30}", fields.get("seed", "0")):
            raise UserError("the seed must be an integer, 0 or more")
        return Case(
            module,
            _inputs(module, fields, sidecar) if with_inputs else None,
            fields.get("target"),
            fields.get("version", "")[:80],
            _settings(fields["settings"]) if "settings" in fields else None,
            int(fields["seed"]) if "seed" in fields else None,
        )
    except UserError as error:
        raise InvalidHloError(f"{program.source}: {error}") from None


def parse_case(
    text: str,
    source: str,
    sidecar: Callable[[], bytes | None] = lambda: None,
    number: int | None = None,
    with_inputs: bool = True,
) -> Case:
    return case_of(forms.program_in_text(text, source, number), sidecar, with_inputs)


def from_file(file: CaseFile, source: str = "case.hlo") -> Case:
    return parse_case(file.text, source, lambda: file.sidecar)


def load_case(
    path: Path,
    inputs: Path | None = None,
    number: int | None = None,
    converter: Converter | None = None,
    as_written: bool = False,
) -> Case:
    """Reads a file, or a folder of dumps. Inputs come from `inputs`, else the comments, else STEM.npz."""
    if path.is_dir():
        path, number = dumps.chosen_file(path, number), None
    program, beside = forms.read_file(path, number, converter), sidecar_path(path)
    case = case_of(
        program, lambda: arrays.read_file(beside) if beside.is_file() else None, inputs is None, as_written
    )
    return with_inputs_from(case, inputs)


def with_inputs_from(case: Case, inputs: Path | None) -> Case:
    if inputs is None:
        return case
    data = arrays.read_file(inputs)
    try:
        return replace(case, inputs=Inputs.single(arrays.from_npz(data, case.module.argument_shapes)))
    except UserError as error:
        raise InvalidHloError(f"{inputs}: {error}") from None
