"""Measurements beside the fastest peer. Run one with `python -m benchmarks.NAME`."""
