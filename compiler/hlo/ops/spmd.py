"""Which ops and custom calls involve several devices. `compiler.hlo.spmd` gives them their meaning."""

from compiler.hlo.ir import Instruction
from compiler.hlo.ops.calls import call_target
from compiler.hlo.ops.table import OPS, Family

# The custom calls at the two ends of a manual region, as Shardy and as GSPMD have them.
SHARDY_TO_LOCAL, SHARDY_TO_GLOBAL = "xla.sdy.GlobalToLocalShape", "xla.sdy.LocalToGlobalShape"
GSPMD_TO_LOCAL, GSPMD_TO_GLOBAL = "SPMDFullToShardShape", "SPMDShardToFullShape"
TO_LOCAL, TO_GLOBAL = (SHARDY_TO_LOCAL, GSPMD_TO_LOCAL), (SHARDY_TO_GLOBAL, GSPMD_TO_GLOBAL)
CONSTRAINT, RESULT_MARKER = "Sharding", "xla.sdy.FuncResultSharding"
COLLECTIVE_STARTS = ("all-gather-start", "all-reduce-start", "collective-permute-start")


def target_of(i: Instruction) -> str:
    return call_target(i) if i.opcode == "custom-call" else ""


def is_collective(i: Instruction) -> bool:
    """These include the ops that give a device its own number."""
    return OPS[i.opcode].family is Family.COLLECTIVE or i.opcode in COLLECTIVE_STARTS


def spans_devices(i: Instruction) -> bool:
    """Whether `i` has a meaning only once `unrolling.on_one_device` has given it one."""
    return is_collective(i) or target_of(i) in TO_LOCAL + TO_GLOBAL


def is_sharding_marker(i: Instruction) -> bool:
    return target_of(i) in (CONSTRAINT, RESULT_MARKER) and [x.shape for x in i.operands] == [i.shape]
