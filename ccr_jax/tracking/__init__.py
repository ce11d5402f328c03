"""Automatic tracking on the host: detection, association, batching and backward fill."""
