"""Tells a live stream from a recording, and says what to do with one."""

import re

_RECORD_IT = (
    "record it into segments and watch those, as examples/live-camera.json does"
    " (see docs/live-cameras.md)"
)
IS_LIVE = f"is a live stream, not a recording: {_RECORD_IT}"
IS_PLAYLIST = f"is an HLS playlist, not a recording: {_RECORD_IT}"


def why_not_a_recording(location: str) -> str | None:
    """As far as its address tells."""
    if re.match(r"(rtsps?|rtmps?|rtp|srt|udp)://", location, re.IGNORECASE):
        return IS_LIVE
    is_playlist = re.match(r"https?://[^?]*\.m3u8(\?|$)", location, re.IGNORECASE)
    return IS_PLAYLIST if is_playlist else None
