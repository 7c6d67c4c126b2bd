"""A whole protocol from one file, composed of workflows."""
