"""The two operations that Mamba needs, each sent to the best kernel for its tensors' device."""

from nnseg.networks.scan.portable import causal_conv_silu, selective_scan

__all__ = ["causal_conv_silu", "selective_scan"]
