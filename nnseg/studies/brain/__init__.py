"""The brain study: one network with a dense head, fine-tuned on a single split."""
