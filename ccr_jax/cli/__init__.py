"""The `ccr` command line. Its modules import lazily, so that `--help` does not load JAX."""
