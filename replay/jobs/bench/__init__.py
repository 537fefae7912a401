"""Time kernels under pyperf. Workers import this package, so it stays empty."""
