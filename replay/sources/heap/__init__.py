"""Datums in heap pages and heap records, found without a catalog."""
