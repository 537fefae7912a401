"""Profiles by perf and py-spy, and the share of decompression in them."""
