"""Edge: `slr-tracker bridge`, which carries corrections to a mount and its answers back."""
