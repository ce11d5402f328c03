"""The stored formats: checkpoints, states, training progress and sufficient statistics."""
