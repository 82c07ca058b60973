"""Has jaxlib convert StableHLO to HLO, in a sandbox."""
