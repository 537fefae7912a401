"""From the JSON of a result to a document, and from a document to a terminal or a file."""
