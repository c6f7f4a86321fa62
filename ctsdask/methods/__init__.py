"""The public functions, in a folder for each field, and what they share: ``inputs`` and ``regression``."""
