"""The daemon: a real-time loop around a `Session` in one process, and the API and the records in another."""
