"""Execution support: the disk cache, cached executables and sharding over devices."""
