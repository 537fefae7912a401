"""Measure a change inside real servers: a private copy for each arm, timed in turns."""
