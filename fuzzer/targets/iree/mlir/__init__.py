"""Writes MLIR, and reads and interprets what IREE makes of it while that still works on tensors."""
