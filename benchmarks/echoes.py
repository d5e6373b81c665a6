"""Noise alone, told wrong and changing with cloud: are echoes ever claimed? And what does a report cost?"""

import argparse
import math
import time
from multiprocessing import Pool

import numpy as np

from benchmarks.stations import random_station
from slr_tracker.messages import Basis
from slr_tracker.simulation.chance import log_uniform
from slr_tracker.simulation.closed_loop import ClosedLoop
from slr_tracker.simulation.ranging import Ranging

_PASS_S = 300


def by_day(rng: np.random.Generator, echoes_s: float) -> ClosedLoop:
    guidance = {"start_armed": True, "autonomous": True}
    loop = random_station(rng, guidance=guidance, orbits={"target": "unseen"})
    usual_s, period_s = log_uniform(rng, 0.5, 2000), rng.uniform(10, 90)
    loop.is_lost = lambda frame: True
    loop.ranging = Ranging(
        loop.station.error_arcsec,
        rng,
        lambda time_s: echoes_s,
        lambda time_s: usual_s * math.exp(0.8 * math.sin(2 * math.pi * time_s / period_s)),
        told_noise_share=rng.choice([0.8, 0.8, 1.2]),
    )
    return loop


def claims(seed: int) -> int:
    return sum(m.message.guided_by is Basis.ECHOES for m in by_day(np.random.default_rng([seed, 3]), 0).run(_PASS_S))


def costs_ms(echoes_s: float) -> dict[str, list[float]]:
    loop, spent = by_day(np.random.default_rng(1), echoes_s), dict[str, list[float]]()
    loop.run(3)
    apply = loop.session.apply

    def timed(entry):
        began_s, message = time.perf_counter(), apply(entry)
        spent.setdefault(entry.name, []).append(1000 * (time.perf_counter() - began_s))
        return message

    loop.session.apply = timed
    loop.run(60)
    return {name: np.percentile(times, (50, 99)).round(2).tolist() for name, times in spent.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=float, default=10, help="in passes of 5 minutes")
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    print("median and 99th percentile, ms; searching:", costs_ms(0), "holding:", costs_ms(5000), flush=True)
    seeds = range(arguments.first_seed, arguments.first_seed + round(arguments.hours * 3600 / _PASS_S))
    with Pool() as pool:
        counts = pool.map(claims, seeds, 1)
    print(f"{len(seeds)} passes of noise; claims:", {seed: n for seed, n in zip(seeds, counts, strict=True) if n})


if __name__ == "__main__":
    main()
