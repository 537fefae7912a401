"""The trace, its file, and reading any input into one."""
