"""Training data: shapes, motion statistics, augmented images and synthetic video."""
