"""Networks, their fused kernels, and the device that runs them."""
