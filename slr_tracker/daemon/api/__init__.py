"""Edge: REST, served outside the real-time process."""
