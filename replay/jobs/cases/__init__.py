"""Well-known experiments from pgsql-hackers, one a file, rerun on this machine."""
