"""The ways to build on a value, by family. Importing a family registers its moves."""

from fuzzer.generate.moves import control, elementwise, idioms, indexing, lanes, linalg, movement, reductions

__all__ = ["control", "elementwise", "idioms", "indexing", "lanes", "linalg", "movement", "reductions"]
