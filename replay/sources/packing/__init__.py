"""Compressed files and tar files."""
