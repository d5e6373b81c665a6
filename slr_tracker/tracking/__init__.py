"""Stage 4, pure: motion tells the satellite from the stars, and a filter follows it."""
