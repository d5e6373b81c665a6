"""Stage 2, pure: raw pixels become a picture in units of its own noise."""
