"""Convolutions of 3 x 3 kernels by Winograd's minimal filtering, for processors with AVX-512 BF16."""
