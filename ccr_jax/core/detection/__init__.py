"""Where to search for faces, and how a box becomes a shape."""
