"""Errors, atomic writes, hashes, progress, and running cases in parallel."""
