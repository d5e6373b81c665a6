"""The core: `Session`, its commands and its status. Only `loading` and `orbit_files` read files."""
