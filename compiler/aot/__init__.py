"""Ahead-of-time compilation: a C++ class around an object file, from HLO or a TensorFlow graph."""
