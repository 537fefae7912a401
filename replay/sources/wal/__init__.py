"""WAL: recognise its files, put them in order, and walk their records."""
