"""HLO in, running code out. Knows nothing of fuzzing."""
