"""Edge: cameras that the daemon drives itself. Each needs its own extra, and is imported only when chosen."""
