"""What IREE may do differently from the reference: what the StableHLO spec leaves open."""

from fuzzer.oracle import open_rules as rules
from fuzzer.oracle.freedoms import Freedoms

# The spec promises no accuracy. These are about three times the worst errors seen in sampling IREE 3.14.
IREE = Freedoms(
    contract=True,
    regroup=True,
    unsigned_zeros=True,
    flush=True,
    flush_halves=True,  # IREE's own conversion to f16 does so on purpose, where the CPU has none
    excess_precision=True,
    narrow_products=True,  # StableHLO, dot_general: it is a `reduce` of products, in the type of the result
    poisons_division=True,  # a convert that is out of range gives poison, which defeats the guards
    open_rules=(
        rules.reduction_order, rules.initial_values, rules.unstable_ties, rules.inconsistent_order,
        rules.integer_division, rules.missing_value, rules.reduced_precision, rules.imaginary_truth,
        rules.mixed_product_types, rules.other_triangle, rules.narrow_batch_norm, rules.unsorted_indices,
        rules.repeated_indices, rules.colliding_updates, rules.partial_window, rules.window_selection,
        rules.scatter_arguments,
        rules.power_overflow, rules.out_of_range_convert,
    ),
    library_ulps=20,
    narrow_ulps=3,
    worse_ulps=(("asin", 100), ("acos", 100), ("cbrt", 30), ("power", 1500)),  # power is exp(y log x)
    absolute_error=(
        "sine", "cosine", "tan", "erf", "sinh", "cosh", "asinh", "atanh", "exponential-minus-one",
        "log-plus-one",
    ),
    textbook_complex=True,
    debatable_algebra=True,
)  # fmt: skip
