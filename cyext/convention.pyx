"""The ways in which kernels are called: the list that Cython code uses, as an enum for Python."""

include "convention.pxd"
