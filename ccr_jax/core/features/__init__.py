"""Feature maps, and the features that regressors read."""
