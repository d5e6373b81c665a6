"""Stage 6, edge: messages leave the process."""
