"""The numerical core: pure functions over immutable pytrees, with no file access."""
