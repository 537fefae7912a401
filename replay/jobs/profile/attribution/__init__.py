"""Say which queries and tables a server's TOAST work belongs to, with uprobes on a stock server."""
