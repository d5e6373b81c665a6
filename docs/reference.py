"""Write the parts of the manual that come from the code: python -m docs.reference"""

import json
import re
from pathlib import Path

from slr_tracker.config.settings import every_key
from slr_tracker.guidance.phases import TRANSITIONS, Phase
from slr_tracker.wire.message import message_schema

DOCS = Path(__file__).parent
_SETTINGS = """\
# Settings

<!-- Made by `python -m docs.reference` from slr_tracker/config/settings.py. -->

One TOML file. `slr-tracker init` writes a first one, and [`service_config/`](../service_config) has one for each usual
kind of station. Every key has a default. Relative paths count from the file's folder. Keys marked * cannot be changed
over REST, and need a restart.

| Key | Default | Meaning |
| --- | --- | --- |
"""


def _between(page: str, name: str, table: str) -> str:
    return re.sub(rf"(?s)(?<=<!-- {name} -->\n).*(?=<!-- end -->)", f"\n{table}\n", page)


def reference() -> dict[str, str]:
    keys = "".join(
        f"| `{section}.{name}`{' *' * field.json_schema_extra['fixed']} "
        f"| {'' if field.default in (None, {}, ()) else f'`{json.dumps(field.default)}`'} | {field.description} |\n"
        for section, name, field in every_key()
    )
    described = message_schema()["properties"].items()
    fields = "".join(f"| `{name}` | {' '.join(field['description'].split())} |\n" for name, field in described)
    table, messages = f"| Field | Meaning |\n| --- | --- |\n{fields}", (DOCS / "messages.md").read_text("utf-8")
    phases = [["Event", *Phase], ["---"] * (len(Phase) + 1), *([event, *row] for event, row in TRANSITIONS.items())]
    design = (DOCS / "how-it-works.md").read_text("utf-8")
    return {
        "how-it-works.md": _between(design, "phases", "".join(f"| {' | '.join(row)} |\n" for row in phases)),
        "settings.md": _SETTINGS + keys,
        "messages.md": _between(messages, "fields", table),
        "message.schema.json": json.dumps(message_schema(), indent=2) + "\n",
    }


if __name__ == "__main__":
    for name, text in reference().items():
        (DOCS / name).write_text(text, encoding="utf-8")
