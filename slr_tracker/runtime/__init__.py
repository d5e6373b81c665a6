"""Edge: the clock, the processes and the loaded model that drive the pure core."""
