"""What jaxlib is given for a check: the program's text, the options and the inputs."""

import json
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from compiler.errors import UnsupportedError
from compiler.hlo import builder as b
from compiler.hlo import releases
from compiler.hlo.ir import Instruction, Module
from compiler.hlo.ops import OPS
from compiler.hlo.printer import print_module
from compiler.hlo.spmd import devices, regions
from compiler.hlo.spmd.partitioned import STACKED_BODY
from compiler.hlo.spmd.unrolling import on_one_device
from fuzzer.case.stablehlo import original_of
from fuzzer.targets.xla import aliases, back_ends, importable, partitioners
from fuzzer.targets.xla.modes import MODES, YNN_FUSIONS
from fuzzer.targets.xla.settings import MOST_SAMPLED_DEVICES, XlaSettings

CONTROL_DEPENDENCIES = "control-predecessors"  # a feature that a release may lack, beside those of `releases`


@dataclass(frozen=True)
class Release:
    """What one jaxlib can do, as far as one module goes."""

    can_replace: bool = True  # it can run an already optimized module as it stands
    lacking: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Request:
    text: str
    optimized: str | None = None  # this runs in place of `text`, which then only has its signature
    devices: int = 1
    partitioner: str = ""
    free_results: tuple[bool, ...] = ()
    donors: tuple[int, ...] = ()
    remarks: tuple[str, ...] = ()  # sentences on how what runs differs from the program as it was written
    ignored: tuple[str, ...] = ()  # what XLA would have used, and does not get

    def program(self) -> dict[str, Any]:
        """The fields of the driver's `Program`, other than its options."""
        fields = {"text": self.text}
        if self.partitioner:
            fields |= {name: getattr(self, name) for name in ("devices", "partitioner", "free_results")}
        return fields | {name: value for name in ("optimized", "donors") if (value := getattr(self, name))}

    @property
    def flags(self) -> tuple[str, ...]:
        """One process serves every program with no more devices than hunts use."""
        count = max(self.devices, MOST_SAMPLED_DEVICES)
        return (f"--xla_force_host_platform_device_count={count}",) if self.partitioner else ()


def features_needed(module: Module) -> frozenset[str]:
    ordered = {CONTROL_DEPENDENCIES} if importable.has_control_dependencies(module) else set()
    return releases.newer_features(module) | ordered


def signature_only(module: Module) -> Module:
    def zeros(*_: Instruction) -> Instruction:
        return b.nested(module.entry.root.shape, (b.full(0, shape) for shape in module.result_shapes))

    return Module(module.name, b.computation("main", module.argument_shapes, zeros))


def devices_for(module: Module, settings: XlaSettings) -> int:
    named = devices.device_count(module)
    if named > 1 and settings.devices not in (0, 1, named):
        raise UnsupportedError(f"the program is for {named} devices, so devices must be {named} or 1")
    return settings.devices or named


def _placed(module: Module, settings: XlaSettings) -> Request:
    """A request that says where the program runs, and still lacks its text."""
    count = devices_for(module, settings)
    if count == 1:
        named = devices.device_count(module)
        remark = f"It ran on one device, which did the work of all {named}, so no partitioner was tested."
        return Request("", remarks=(remark,) if named > 1 else ())
    partitioner = settings.partitioner or partitioners.partitioners_for(module)[0]
    free = tuple(sharding is None for sharding in partitioners.result_shardings(module))
    return Request("", None, count, partitioner, free)


def _through_import(module: Module, settings: XlaSettings, release: Release, request: Request) -> Request:
    remarks, ignored, shared = [*request.remarks], [], aliases.declared(module)
    donors = aliases.donors(module)
    if any(computation.name == STACKED_BODY for computation in module.computations):
        remarks.append(
            "It was already partitioned, so it was compiled anew as a manual region. "
            "Each argument and result has one more dimension in front, for the device."
        )
    if foreign := back_ends.foreign_features(module):
        module = back_ends.by_meaning(module)
        remarks.append(
            "It was optimized for another back end, so XLA:CPU compiled its meaning anew. "
            f"Left out: its schedule, fusions and layouts; {'; '.join(foreign)}."
        )
    elif module.is_scheduled:
        remarks.append("XLA compiled it anew, without its schedule, fusions and layouts.")
    elif CONTROL_DEPENDENCIES in release.lacking:
        ignored.append(CONTROL_DEPENDENCIES)
    else:
        module = importable.with_dependency_calls(module)
    spelt_out = sorted(release.lacking - {CONTROL_DEPENDENCIES})
    if ops := [feature for feature in spelt_out if feature in OPS]:
        remarks.append(f"This jaxlib does not read {', '.join(ops)}, so it was given other ops for it.")
    module = importable.plain(releases.without(module, spelt_out))
    if request.partitioner:
        module = partitioners.for_partitioner(module, request.partitioner, request.devices)
    else:
        module = regions.without_shardings(on_one_device(module))
        # Aliases into a tuple go in as they are written, unless the settings ask for donation.
        if settings.donate or not shared:
            module = importable.with_flat_signature(module)
        if settings.hide_constants:
            module = importable.with_hidden_constants(module)
        shared = shared or (aliases.donated(module) if settings.donate and not donors else [])
        module = importable.without_tuple_of_one(module) if shared else module
    if donors and not importable.has_flat_signature(module):
        ignored, donors = [*ignored, "buffer_donor"], ()
    module = importable.with_one_main(module)
    text = print_module(Module(module.name, module.entry, aliases.header(shared, module)))
    return replace(request, text=text, donors=donors, remarks=tuple(remarks), ignored=tuple(ignored))


@lru_cache(maxsize=16)
def request_for(module: Module, settings: XlaSettings, release: Release) -> Request:
    """The program goes in as nearly as it was written as the settings and the release allow."""
    request, is_flat = _placed(module, settings), importable.has_flat_signature(module)
    original = original_of(module)
    if original and is_flat and not (settings.hide_constants or settings.donate):
        named = devices.device_count(module)
        written_for = partitioners.partitioners_for(module)[0] if named > 1 else ""
        if (request.devices, request.partitioner) == (named, written_for):
            return replace(request, text=original)
    is_for_this_release = release.can_replace and not release.lacking - {CONTROL_DEPENDENCIES}
    is_whole = is_flat and request == Request("")
    if module.is_scheduled and is_whole and is_for_this_release and not back_ends.foreign_features(module):
        return Request(print_module(signature_only(module)), print_module(module))
    return _through_import(module, settings, release, request)


def wanted_options(x: XlaSettings) -> tuple[tuple[str, ...], dict[str, Any], dict[str, Any]]:
    """XLA_FLAGS, the compile options that every release has, and those that only some have."""
    required = {"xla_backend_optimization_level": x.opt, "xla_cpu_enable_fast_min_max": False}
    optional: dict[str, Any] = {"xla_cpu_prefer_vector_width": x.vector_width} if x.vector_width else {}
    modes = [MODES[name] for name in x.xla_modes]
    optional |= {name: value for mode in modes for name, value in mode.options.items()}
    optional |= {} if x.excess_precision else {"xla_allow_excess_precision": False}
    optional |= {} if x.library_fusions else {YNN_FUSIONS: ""}
    optional |= {} if x.fusion_emitters else {"xla_cpu_use_fusion_emitters": False}
    optional |= {"xla_disable_hlo_passes": ",".join(x.xla_passes_off)} if x.xla_passes_off else {}
    extras = ",".join(mode.extra for mode in modes if mode.extra)
    flags = {"xla_cpu_max_isa": x.max_isa, "xla_backend_extra_options": extras}
    return tuple(f"--{name}={value}" for name, value in flags.items() if value), required, optional


def flag(name: str, value: Any) -> str:
    """A compile option as XLA_FLAGS takes it."""
    return f"--{name}={json.dumps(value) if isinstance(value, bool) else value}"
