"""Measurements. Each module prints its own figures; docs/benchmarks.md holds the current ones."""
