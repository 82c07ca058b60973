"""What `fuzz compile` does with hlofuzz's own compiler and an LLVM target."""
