"""Finding, pairing, checking and splitting cases."""
