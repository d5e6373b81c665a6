"""Everything that is done to the pipeline, as data. The daemon and a replay do it by this one function."""

from slr_tracker.messages import Entry, Message
from slr_tracker.session import commands
from slr_tracker.session.pipeline import Pipeline

ARITHMETIC_ERRORS = ArithmeticError, ValueError, IndexError


def apply(pipeline: Pipeline, entry: Entry) -> Message | None:
    if entry.name == "message":
        return pipeline.message(entry.now_ns, **entry.arguments)
    if entry.name == "observe":
        pipeline.observe(entry.arguments["frame"], entry.now_ns)
    elif entry.name == "catch_up":
        pipeline.catch_up()
    else:
        getattr(commands, entry.name)(pipeline, entry.now_ns, **entry.arguments)
    return None
