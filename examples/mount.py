"""Apply slr-tracker's corrections to your own mount: python mount.py [ADDRESS [TARGET]]"""

import sys

from slr_tracker.client import Corrections


def set_total_offset(axis1_arcsec: float, axis2_arcsec: float) -> None:
    """Put your mount's call here. These are totals, not steps, and angles on the sky."""
    print(f"{axis1_arcsec:.3f} {axis2_arcsec:.3f}", flush=True)


# This gives valid, unexpired messages, and a zero for each new pass. In between, the mount keeps what it has.
with Corrections(*sys.argv[1:3]) as corrections:
    for message in corrections:
        set_total_offset(message["offset_arcsec"]["axis1"], message["offset_arcsec"]["axis2"])
