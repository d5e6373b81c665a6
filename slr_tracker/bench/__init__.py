"""Edge: `slr-tracker bench`."""
