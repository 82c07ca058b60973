"""Shrinks a failing case. Passes propose; `Reducer` alone accepts."""
