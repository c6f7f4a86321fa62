"""The few lines that each command prints."""
