"""Sample sheets: matching their rows to samples, and harmonising their columns."""
