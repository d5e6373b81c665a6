"""Finds a satellite in camera frames and steers a laser ranging telescope onto it."""
