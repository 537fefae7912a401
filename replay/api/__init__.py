"""The Python functions that join a job to its report, such as a profile to its flame graph."""
