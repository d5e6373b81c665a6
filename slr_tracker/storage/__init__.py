"""Edge: the history and the recordings. None of it runs on the path to the mount."""
