"""Trained models: storing, loading and running them."""
