"""List what can be timed on this machine."""
