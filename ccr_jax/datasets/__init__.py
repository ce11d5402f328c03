"""Labelled data: discovery, loading and splits."""
