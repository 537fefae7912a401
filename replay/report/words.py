"""Moved to results/words.py."""

from replay.results.words import *  # noqa: F403
