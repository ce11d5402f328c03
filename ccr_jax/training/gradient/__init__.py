"""Training of the convolutional feature map by gradient descent."""
