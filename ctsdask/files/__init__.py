"""Paths and URLs, and writing to them safely."""
