"""Radiomic features under PyRadiomics' names and definitions, and their agreement between masks."""
