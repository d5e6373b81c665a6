"""Edge: the history, recordings, their replay, and reports. None of it runs on the path to the mount."""
