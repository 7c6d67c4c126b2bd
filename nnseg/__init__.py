"""Self-configuring segmentation, detection and classification of CT and MR scans. For research, not diagnosis."""

from nnseg.runtime.kernel_cache import ensure_kernel_cache

ensure_kernel_cache()
