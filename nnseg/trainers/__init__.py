"""One training loop for every task, with its recipes, optimisers and augmentation."""
