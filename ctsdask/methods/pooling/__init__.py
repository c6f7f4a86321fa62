"""Meta-analysis: which effects may be pooled, lining them up, and pooling them."""
