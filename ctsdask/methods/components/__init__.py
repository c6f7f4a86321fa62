"""Principal components of the samples."""
