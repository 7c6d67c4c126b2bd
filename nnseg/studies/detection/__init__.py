"""The detection study: scans, cohorts, tuning on validation, readers and radiomics."""
