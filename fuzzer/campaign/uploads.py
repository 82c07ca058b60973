"""What a stranger's case must be before a worker sees it."""

from collections.abc import Iterator
from dataclasses import replace

from compiler.errors import LimitError, UserError
from compiler.hlo.verifier import require_runnable
from fuzzer.case import arrays, forms
from fuzzer.case.case import Case, case_of, serialize
from fuzzer.case.inputs import Inputs
from fuzzer.store.models import StoredJob
from fuzzer.store.store import Store
from fuzzer.targets.registry import installed_specs, is_portable, kind_of, spec_for
from fuzzer.targets.stablehlo.converter import converter_for

UPLOAD_BYTES = 1 << 20
_UNPACKED_BYTES = 4 * UPLOAD_BYTES
INSTRUCTIONS = 5000
ARRAY_BYTES = 32 << 20  # all of a program's arrays together
_SOURCE = "case"


def _hunted(store: Store) -> Iterator[str]:
    for campaign in store.campaigns():
        yield from campaign.targets if campaign.alive and campaign.command == "daemon" else ()


def offered_targets(store: Store) -> list[str]:
    """Those installed here or hunted by a live daemon. None is a path."""
    named = (spec for spec in _hunted(store) if is_portable(spec))
    return list(dict.fromkeys([*installed_specs(), *named]))


def _require_small(case: Case) -> None:
    if case.module.instruction_count > INSTRUCTIONS:
        raise LimitError(f"an upload may have {INSTRUCTIONS:,} instructions; use `fuzz reduce` for more")
    if sum(leaf.bytes for i in case.module.all_instructions() for leaf in i.shape.leaves()) > ARRAY_BYTES:
        raise LimitError(
            f"an upload's arrays may take {ARRAY_BYTES >> 20} MiB in all; use `fuzz reduce` for more"
        )


def accept(
    store: Store, data: bytes, target: str = "", npz: bytes | None = None, number: int | None = None
) -> StoredJob:
    """Queues the case, or raises UserError. It is only read here, never run. A sandbox converts StableHLO."""
    program = forms.read_program(data, _SOURCE, number, converter_for(None), _UNPACKED_BYTES)
    case = case_of(program, with_inputs=False)
    _require_small(case)  # before any input is unpacked
    require_runnable(case.module)
    spec, offered = spec_for(case, target), offered_targets(store)
    kind_of(case.target).settings_type.of(case.settings or {}).require_safe({})
    if spec not in offered and not (spec.startswith("planted:") and is_portable(spec)):
        raise UserError(f"the target must be one of {', '.join(offered)}, or planted:NAME")
    if npz:
        case = replace(case, inputs=Inputs.single(arrays.from_npz(npz, case.module.argument_shapes)))
    else:
        case = case_of(program)
    file = serialize(case)
    if len(file.text) + len(file.sidecar or b"") > _UNPACKED_BYTES:
        raise LimitError(
            f"unpacked, an upload may take {_UNPACKED_BYTES >> 20} MiB; use `fuzz reduce` for more"
        )
    return store.add_upload(spec, file)
