"""Say what an input holds."""
