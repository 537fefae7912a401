"""Sources of units: WAL, relation files, raw files and a live server."""
