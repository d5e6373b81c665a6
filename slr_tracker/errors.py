"""The one kind of error that is meant for users."""


class Refusal(Exception):
    """Input that cannot be used. The text is one line that names the file or key and the cause."""
