"""Transforms, shapes, crops and head pose."""
