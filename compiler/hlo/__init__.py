"""Shapes, instructions, the op table, and HLO text."""
