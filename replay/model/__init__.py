"""Units, summaries, selections, sampling and statistics."""
