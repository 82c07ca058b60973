"""LLVM IR to running code: llvmlite, other LLVM builds, and qemu.

Only `frames` and `helpers` import numpy, so that a process that just compiles starts quickly.
"""
