"""HLO to LLVM IR: schedule, buffer assignment, loop emission."""
