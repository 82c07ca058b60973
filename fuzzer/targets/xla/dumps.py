"""Reads the files that XLA dumps after each pass."""

import re
from dataclasses import dataclass
from pathlib import Path

from compiler.errors import UserError
from compiler.hlo import pasted
from compiler.hlo.ir import Module
from compiler.hlo.spmd import partitioned
from fuzzer.targets.replay import INPUT, Stage

PARTITIONER = "spmd-partitioning"
PIPELINE_START = "pipeline-start"  # no pass, but XLA dumps the module there too
# module_0003.jit_f.0012.PIPELINE.after_PASS.before_PASS.txt, and the two that frame them
_DUMP = re.compile(
    r"(module_\d+)\..*?(?:\.(\d{4,})\.(.*?)\.after_(.*)\.before_.*|(before|after)_optimizations)\.txt"
)
_WITHIN_PARTITIONER = "spmd-cleanup"  # a pipeline that it runs on its own output


@dataclass(frozen=True)
class _PartitionedStage(Stage):
    """One device's program. The last stage before the partitioner says which tiles each device has."""

    unpartitioned: Stage

    def on_one_device(self) -> Module:
        return partitioned.whole(self.parsed, self.unpartitioned.parsed)


def _stages(files: list[tuple[int, str, Path]]) -> list[Stage]:
    stages: list[Stage] = []
    unpartitioned = None
    for _, name, path in sorted(files):
        text = pasted.read_text(path)
        if name == PIPELINE_START and stages and text == stages[-1].text:
            continue
        if name == PARTITIONER and stages:
            unpartitioned = stages[-1]
        stages.append(_PartitionedStage(name, text, unpartitioned) if unpartitioned else Stage(name, text))
    return stages


def dumped_stages(folder: Path, number: int | None = None) -> list[Stage]:
    """From a folder written with --xla_dump_to and --xla_dump_hlo_pass_re=.*"""
    modules: dict[str, list[tuple[int, str, Path]]] = {}
    for path in sorted(folder.iterdir()):
        if (match := _DUMP.fullmatch(path.name)) and match[3] != _WITHIN_PARTITIONER:
            module, step, _, name, frame = match.groups()
            place = int(step) if step else -1 if frame == "before" else 1 << 30
            modules.setdefault(module, []).append(
                (place, name or (INPUT if frame == "before" else "final"), path)
            )
    if not modules:
        raise UserError(
            f"{folder} holds no XLA dumps; write them with XLA_FLAGS='--xla_dump_to={folder} "
            "--xla_dump_hlo_pass_re=.*'"
        )
    names = [".".join(files[0][2].name.split(".")[:2]) for files in modules.values()]
    return _stages(list(modules.values())[pasted.chosen_index(names, str(folder), number)])
