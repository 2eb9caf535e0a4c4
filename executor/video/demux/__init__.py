"""From a recording's bytes to packets, and the frames that they will give."""
