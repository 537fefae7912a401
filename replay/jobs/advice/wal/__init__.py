"""Advice on `wal_compression`."""
