"""Read a live server, without changing anything in it."""
