"""Mamba's selective scan and causal convolution, with a kernel for each kind of device."""
