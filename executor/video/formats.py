"""What demuxing and decoding both know of a stream and its pictures."""

from attrs import frozen

FULL_RANGE = 2  # as FFmpeg's `color_range` says it


@frozen
class Source:
    """A video stream, as its container describes it."""

    codec: str  # FFmpeg's name for the decoder: h264, hevc, vp9, libdav1d...
    extradata: bytes  # for H.264: an avcC record, Annex B parameter sets, or nothing
    width: int  # this and the next two are of the first picture, and may change later
    height: int
    pixel_format: str  # FFmpeg's name, such as yuv420p; may be empty for H.264
    matrix: int = 2  # as in Layout; the bitstream's own tags overrule these two
    full_range: bool = False
    reorder_depth: int = 0
    codec_tag: str = ""
    bits_per_coded_sample: int = 0


@frozen(cache_hash=True)
class Layout:
    """How a decoded picture is stored. Reuse one object while it holds: that is compared first."""

    width: int  # after cropping
    height: int
    depth: int = 8
    chroma_shift: tuple[int, int] = (1, 1)  # log2 of the subsampling across and down
    matrix: int = 2  # H.273 matrix coefficients: 1 is BT.709, 2 untagged, 5 and 6 BT.601
    full_range: bool = False

    @property
    def sample_bytes(self) -> int:
        return 1 if self.depth == 8 else 2

    @property
    def scale(self) -> int:
        """How many codes make one level of 8 bits."""
        return 1 << (self.depth - 8)

    @property
    def luma_format(self) -> tuple[int, int, int]:
        """Pictures that agree in this can be compared sample by sample."""
        return self.width, self.height, self.depth


@frozen
class Orientation:
    """How a stored picture is meant to be shown: flipped as stored, then transposed."""

    flip_rows: bool = False
    flip_columns: bool = False
    transposed: bool = False
    sample_aspect: float = 1.0

    @property
    def rotation(self) -> int:
        """In degrees anticlockwise, as ffprobe counts them."""
        if self.transposed:
            return 90 if self.flip_columns else 270
        return 180 if self.flip_columns else 0

    def shown_size(self, layout: Layout) -> tuple[float, float]:
        size = (layout.width * self.sample_aspect, float(layout.height))
        return (size[1], size[0]) if self.transposed else size
