"""The format on disk, which stores/FORMAT.md specifies. The only Zarr code."""
