"""Advice on how columns store their large values."""
