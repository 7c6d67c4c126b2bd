"""Classifiers: their stored form, features, calibrated probabilities and heat maps."""
