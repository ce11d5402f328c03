"""Tracking of many videos into a directory, resumably and in parallel."""
