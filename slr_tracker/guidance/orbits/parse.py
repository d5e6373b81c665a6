"""Tell the formats of prediction apart by their content, since their file names say nothing."""

import re
from collections.abc import Sequence

from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits import omm, tle
from slr_tracker.guidance.orbits.catalogue import Orbit
from slr_tracker.guidance.orbits.cpf import parse_cpf

LARGEST_FILE_BYTES = 64_000_000


def parse_predictions(text: str, origin: str) -> Sequence[Orbit]:
    # Web pages turn runs of spaces into no-break spaces.
    text = "\n".join(text.replace("\xa0", " ").splitlines())
    if re.search(r"^[ \t]*H1[ \t]+CPF", text, re.MULTILINE | re.IGNORECASE):
        return parse_cpf(text, origin)
    if omm.MARK.search(text):
        return omm.parse_omm(text, origin)
    if tle.LINE.search(text):
        return tle.parse_tle(text, origin)
    raise Refusal(f"{origin}: not an orbit prediction in CPF, TLE or OMM format")
