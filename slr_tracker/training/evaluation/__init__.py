"""Scores and pictures of how well a detector does. Scoring needs numpy alone."""
