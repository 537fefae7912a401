"""Kernels: C functions that compress or decompress, each with a description."""
