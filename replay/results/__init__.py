"""A typed model for each result, and the saved form of all of them."""
