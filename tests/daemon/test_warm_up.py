"""A kernel that is first needed in mid-pass would hold the loop up for seconds."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import gc
import numpy as np
from numba.core.dispatcher import Dispatcher
from benchmarks.stations import faulty, network, random_station
from slr_tracker.daemon.warm_up import warm_up
from slr_tracker.simulation.ranging import Ranging
from tests.support import do

def compiled():
    kernels = (each for each in gc.get_objects() if type(each).__mro__.count(Dispatcher))
    return {(each.py_func.__name__, str(types)) for each in kernels for types in each.signatures
            if ".guidance." in each.py_func.__module__}

warm_up(network())
before = compiled()
faulty(0, True)
loop = random_station(np.random.default_rng(1), guidance={"start_armed": True, "autonomous": True})
loop.ranging = Ranging(loop.station.error_arcsec, np.random.default_rng(1))
loop.run(8)
do(loop, "calibration")
loop.run(40)
loop.is_lost = lambda frame: True
do(loop, "pass", target_id="unseen")
loop.run(10)
print(sorted(compiled() - before))
"""


def test_warming_up_compiles_every_kernel_of_the_guidance():
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout.strip() == "[]", done.stdout + done.stderr
