"""The tracker's step, its scan over frames, and the comparison of faces and shots."""
