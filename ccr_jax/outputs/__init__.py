"""One schema of per-face outputs, and one writer per output format."""
