"""What crosses a socket: the formats of messages, reports and frames, and ZeroMQ's two ends."""
