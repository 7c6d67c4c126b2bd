"""DICOM: series found by their content, and SEG and RTSTRUCT files in and out."""
