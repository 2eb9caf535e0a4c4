"""The CPU engine: FFmpeg's decoders through PyAV, and kernels compiled by Numba."""
