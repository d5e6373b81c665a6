"""Does the real daemon keep up: locked at 200 frames a second, and searching a crowded sky of 2048 px at 25?"""

from slr_tracker.cli.bench.rig import Rig
from slr_tracker.cli.bench.table import spread_ms, table
from slr_tracker.simulation.quick_sky import QuickSky


def main() -> None:
    rows = []
    for side_px, stars, snr, rate_hz, duration_s in (
        (640, 30, 20, 200, 60),
        (2048, 600, 0, 25, 20),
        (2048, 30, 20, 25, 10),
    ):
        with Rig(side_px) as rig:
            rig.sky, rig.snr = QuickSky(side_px, 16, stars), snr
            rig.film(rate_hz, 6)
            filmed = rig.film(rate_hz, duration_s)
            state, latencies_s = max(filmed.latencies_s.items(), key=lambda item: len(item[1]))
            loop_mb = round(max(process.memory_info().rss for process in rig.processes()) / 1e6)
            counts = filmed.frames, filmed.frames - filmed.answered
            rows.append((side_px, stars, state, rate_hz, *counts, spread_ms(latencies_s), loop_mb, rig.memory_mb()))
    header = "Side, px", "Stars a megapixel", "State", "A second", "Frames", "Dropped", "Latency, ms"
    print(table((*header, "The loop, MB", "All processes, MB"), rows))


if __name__ == "__main__":
    main()
