"""Continuous regression: the closed form, the cascade, its online update and its confidence."""
