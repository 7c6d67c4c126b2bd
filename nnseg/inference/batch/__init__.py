"""Many scans into one output folder: resuming, sharing among processes, and the tables."""
