"""Default values that the command line reads without importing JAX."""

DEFAULT_MODEL = "learned"
DEFAULT_PERSONAL_WEIGHT = 0.3
