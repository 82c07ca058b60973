"""Judges programs too deep for worst-case bounds: statistics notice a fault, and the oracle proves it."""
