"""Scoring a classifier: its calls, their metrics, and its calibration."""
