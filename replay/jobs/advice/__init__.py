"""What another compression setting would change, without touching the server."""
