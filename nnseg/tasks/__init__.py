"""What each task gives the training loop: its samples, its loss and its scores."""
