"""LLVM as a target, reached through hlofuzz's own HLO compiler."""
