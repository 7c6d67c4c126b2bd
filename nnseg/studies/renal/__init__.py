"""The renal study: a threshold filter, fused deep features and six classifiers."""
