"""How the kernels divide a picture, which their callers must know without importing Numba."""

BLOCK = 128  # threads, side by side in a row
STRIP_ROWS = 64  # how far down one thread of `sum_term` goes
# Each sum is kept in one part for each lane of a warp, so a warp's additions make one transaction.
PARTS = 32
