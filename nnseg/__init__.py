"""Self-configuring segmentation and detection of CT and MR scans. For research, not diagnosis."""
