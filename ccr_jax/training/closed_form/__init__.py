"""Training of regressors in closed form."""
