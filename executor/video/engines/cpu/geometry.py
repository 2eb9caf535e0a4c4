"""How the kernels divide a picture, which their callers must know without importing Numba."""

LANES = 16  # samples that the kernels take at once
BAND = LANES // 2  # rows that are resized together
STRIP = 32  # bytes of a row that are averaged into cells at once
