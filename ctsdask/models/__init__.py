"""From a sample sheet and a user's options to the design of a test."""
