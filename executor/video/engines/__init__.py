"""Decoders and kernels, on the CPU or a GPU, behind one contract."""
