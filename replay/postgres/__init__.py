"""Find a PostgreSQL installation and run throw-away clusters on it."""
