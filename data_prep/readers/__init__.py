"""One reader for each corpus or layout."""
