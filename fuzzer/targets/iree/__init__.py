"""IREE as a target: StableHLO compiled through MLIR, for its llvm-cpu and vmvx back ends."""
