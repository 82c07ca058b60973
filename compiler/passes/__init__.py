"""HLO to HLO. Each pass is a function that gives back the same module object if it changes nothing."""
