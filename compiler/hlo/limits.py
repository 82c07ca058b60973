"""How large a program may be. docs/hlo.md lists these."""

TEXT_BYTES = 64 << 20
NESTING = 64  # tuples in tuples, and computations that call computations
RANK = 24
DEVICES = 1 << 20  # in the groups of one collective
ARRAY_BYTES = 1 << 30
TOTAL_BYTES = 4 << 30  # all arrays of a program together
INLINED_INSTRUCTIONS = 1_000_000  # with every call counted as its body
BUFFERS = 1000  # argument and result arrays of compiled code
FFT_PRIME = 2048  # the largest prime factor of an fft length, in compiled code
LOOP_STEPS = 100_000  # iterations of all loops in one interpretation
