"""Writing a mask as a SEG or an RTSTRUCT, on the acquired slices of the series that it belongs to."""

from nnseg.imaging.dicom.rtstruct_writing import write_rtstruct
from nnseg.imaging.dicom.seg_writing import write_seg

__all__ = ["write_rtstruct", "write_seg"]
