"""Cell fractions: estimating them, merging them, and adjusting for them."""
