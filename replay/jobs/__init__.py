"""One folder for each job. A job measures or reads, and returns a result."""
