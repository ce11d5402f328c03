"""Training of a model's other parts: the initialiser, the confidence and the 3-D head."""
