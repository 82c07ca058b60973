"""Which results are allowed, and the comparison with what came out. docs/oracle.md has the rules."""
