"""What XLA may do differently from the reference."""

from fuzzer.oracle import open_rules as rules
from fuzzer.oracle.freedoms import Freedoms

# The accuracies are about three times the worst errors seen in sampling jaxlib 0.10 and 0.12.
XLA = Freedoms(
    contract=True,
    regroup=True,
    unsigned_zeros=True,
    flush=True,
    excess_precision=True,
    split_products=True,
    open_rules=(
        rules.reduction_order, rules.initial_values, rules.unstable_ties, rules.inconsistent_order,
        rules.integer_division, rules.missing_value, rules.reduced_precision, rules.imaginary_truth,
        rules.mixed_product_types, rules.other_triangle, rules.narrow_batch_norm, rules.unsorted_indices,
        rules.repeated_indices, rules.colliding_updates, rules.partial_window, rules.window_selection,
        rules.scatter_arguments,
        rules.power_overflow,
    ),
    library_ulps=20,
    narrow_ulps=3,
    worse_ulps=(("log-plus-one", 400),),
    textbook_complex=True,
    debatable_algebra=True,
)  # fmt: skip
