"""Grids, images and masks, with every reader and writer."""
