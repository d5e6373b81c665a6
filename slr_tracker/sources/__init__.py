"""Stage 1, edge: files and streams become frames."""
