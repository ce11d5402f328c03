"""Reading and writing of files: paths, images, video and label formats."""
