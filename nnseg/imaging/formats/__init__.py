"""Readers and writers of single-file volume formats."""
