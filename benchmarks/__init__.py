"""Measurements beside the fastest peer. docs/benchmarks.md lists them."""
