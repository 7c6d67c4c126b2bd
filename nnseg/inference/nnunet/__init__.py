"""nnU-Net v2's results folders, and those of the original U-Mamba, in and out."""
