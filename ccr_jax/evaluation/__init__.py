"""Accuracy against labels: metrics and benchmark protocols."""
