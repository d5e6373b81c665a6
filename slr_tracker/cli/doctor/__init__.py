"""Edge: `slr-tracker doctor`, which says what is wrong with a station and what to do about it."""
