"""Carry each track on to a frame, and add that frame's evidence to it."""

import math

import numpy as np

from slr_tracker.detection.kernel import kernel
from slr_tracker.detection.scan import touching
from slr_tracker.detection.spot import NARROWEST_PX, WIDEST_PX, glaring
from slr_tracker.tracking.likelihood import BLOB_SNR, DEGREES, Spot, SpotFit, cloud_around, weigh
from slr_tracker.tracking.track import (
    ACCELERATIONS,
    FILTERS,
    FIRST_SPEEDS,
    ON_SENSOR,
    ON_SKY,
    WITH_STARS,
    Circumstances,
    Explanation,
)

FAINTEST_SNR = 0.7
_SWITCH = -7.0
"""The log chance a frame that a track changes its kind of motion. A filter that falls further behind starts again."""
_JUMP_CHANCE, _SECOND_JUMP_CHANCE, _JUMP_WIDTHS = 0.003, 0.3, 3.0
_SHOWS, _IS_GONE = 3.0, -1.0
"""The two ends of the sequential test of `visibility`."""
_FLASH_CHANCES = (0.05, 1e-4)
"""That a spot has any brightness in a frame: a satellite, and a star."""
_FIELD_DISTORTION = 0.02
_LEADERS, _TURNS, _SURE, _KNOWN_WIDTHS = 24, 4, 10.0, 0.4
_STAR = int(Explanation.STAR)


@kernel
def advance(
    tracks: np.ndarray, whole: np.ndarray, bare: np.ndarray, corner_px: complex, now: Circumstances, sources: np.ndarray
) -> None:
    """The frame, `whole` and `bare` of scenery, begins at the pixel `corner_px`. `sources` are the table's."""
    near, passers = np.empty_like(sources), int(np.count_nonzero(sources["id"] > 0))
    squares, close = glaring(sources), np.empty(len(sources), np.int64)
    leading_snr = _leading_snr(tracks)
    for n in range(len(tracks)):
        track = tracks[n]
        if track["time_s"] >= now.time_s:
            continue
        may_rest = track["seen_s"] == track["time_s"] and track["snr"] < leading_snr
        image = bare if track["faint"] else whole
        flash_chance = _FLASH_CHANCES[int(track["frames"] > 2 and track["explanations"].argmax() == _STAR)]
        spot = Spot(
            track["snr"],
            track["flicker"] + 0.1 / track["frames"],
            flash_chance,
            track["width_px"],
            now.excess,
            track["covered"] * _stays(track, now),
            0.0,
        )
        _predict(track, now)
        count, reach_px = 0, 20 + 10 * spot.width_px
        is_star = track["weights"][WITH_STARS] == 0 and track["explanations"].argmax() == _STAR and now.stars_px2 >= 0
        # Stars keep their distances, so to a star only the rest matter, and those come first.
        for k in close[: touching(squares, passers if is_star else len(sources), track["place_px"], reach_px, close)]:
            apart_px = abs(sources[k]["place_px"] - track["place_px"]) - abs(sources[k]["trail_px"]) / 2
            if apart_px < reach_px + 8 * sources[k]["across_px"] and abs(sources[k]["id"]) != track["id"]:
                near[count] = sources[k]
                near[count]["place_px"] -= corner_px
                count += 1
        if is_star and may_rest and not count and _is_foregone(track, image.shape, corner_px):
            _go_with_stars(track)
            track["seen_s"], track["frames"] = now.time_s, track["frames"] + 1
            continue
        # A star that is where the others say needs no second opinion, and most tracks are such stars.
        # But a wide spot that stands still keeps up with them for some frames, within its own width.
        keeps_up = now.slowest_px_s < abs(now.drift_px_s) < spot.width_px / now.interval_s
        if is_star and not (keeps_up and track["explanations"][0] > -4):
            found = _weigh(track, WITH_STARS, image, corner_px, spot, near[:count], now)
            if found.log_ratio > (-2 if count else 0):
                _go_with_stars(track)
                _absorb(track, [found] * FILTERS, now)
                continue
        cloud = cloud_around(image, track["place_px"] - corner_px, spot.width_px, now.excess)
        spot = Spot(spot.snr, spot.flicker, spot.flash_chance, spot.width_px, spot.excess, spot.covered, cloud)
        findings = [_weigh(track, h, image, corner_px, spot, near[:count], now) for h in range(FILTERS)]
        if _has_jumped(track, findings, image, corner_px, spot, near[:count], now):
            findings = [_weigh(track, h, image, corner_px, spot, near[:count], now) for h in range(FILTERS)]
        _absorb(track, findings, now)


@kernel
def _leading_snr(tracks: np.ndarray) -> float:
    """The brightest tracks, from this signal up, are measured in every frame. With few tracks, that is all."""
    if len(tracks) <= _LEADERS:
        return 0.0
    return tracks["snr"][np.argsort(-tracks["snr"], kind="mergesort")[_LEADERS - 1]]


@kernel
def _is_foregone(track: np.void, shape: tuple[int, ...], corner_px: complex) -> bool:
    """A measurement would tell nothing new: this is surely a star, its place is known, and it is not its turn."""
    place_px, width_px = track["place_px"] - corner_px, track["width_px"]
    return (
        (track["id"] + int(track["frames"])) % _TURNS != 0
        and track["frames"] > _TURNS
        and track["score"] > _SURE
        and track["explanations"][0] < -_SURE
        and track["covariances"][WITH_STARS, 0] < (_KNOWN_WIDTHS * width_px) ** 2
        and 0 < place_px.real < shape[1] - 1
        and 0 < place_px.imag < shape[0] - 1
    )


@kernel
def _go_with_stars(track: np.void) -> None:
    track["weights"][:] = _SWITCH - 1
    track["weights"][WITH_STARS] = 0


@kernel
def _stays(track: np.void, now: Circumstances) -> float:
    """The chance that a star on this track is on it a frame later. Stars of unknown drift may be slow."""
    speed_px_s = abs(now.drift_px_s - track["velocity_px_s"]) if now.stars_px2 >= 0 else now.slowest_px_s * 3.5
    return min(math.exp(-speed_px_s * now.interval_s / (2.5 * track["width_px"])), 0.85)


@kernel
def _predict(track: np.void, now: Circumstances) -> None:
    elapsed_s, width_px, best = now.time_s - track["time_s"], track["width_px"], track["weights"].argmax()
    mount_px, stars_px = now.mount_px - track["mount_px"], now.stars_px - track["stars_px"]
    places, velocities, weights = track["places_px"], track["velocities_px_s"], track["weights"]
    # A faint spot cannot be found anew in each frame, so for it the move is taken to work.
    untried_px2 = (now.untried_px / 3) ** 2 * (track["snr"] > BLOB_SNR + 1)
    for h in range(FILTERS):
        if weights[h] < _SWITCH:
            places[h], velocities[h], weights[h] = places[best], velocities[best], _SWITCH
            track["covariances"][h][:] = track["covariances"][best]
    for h in range(FILTERS):
        cov = track["covariances"][h]
        if h == WITH_STARS:
            places[h], velocities[h] = places[h] + stars_px - mount_px, now.drift_px_s
            cov[0] += max(now.stars_px2, 0) + untried_px2 / 9 + (_FIELD_DISTORTION * abs(stars_px)) ** 2
            cov[1], cov[2] = 0.0, (FIRST_SPEEDS[h] * width_px / now.interval_s) ** 2
        else:
            # Not at birth, since the first frame of all does not tell the interval.
            cov[2] = cov[2] or (FIRST_SPEEDS[h] * width_px / now.interval_s) ** 2
            gained = (ACCELERATIONS[h] * width_px) ** 2 * elapsed_s / now.interval_s**3
            places[h] += velocities[h] * elapsed_s - mount_px * (h != ON_SENSOR)
            cov[0] += elapsed_s * (2 * cov[1] + elapsed_s * (cov[2] + gained / 3)) + untried_px2 * (h != ON_SENSOR)
            cov[1] += elapsed_s * (cov[2] + gained / 2)
            cov[2] += gained
            # A spot too faint to be found anew cannot be followed through lively motion. Faint stars could seem to.
            weights[h] -= min(max(cov[0] / width_px**2 - 0.3, 0), 1.0) * (track["snr"] < BLOB_SNR and track["visible"])
        no_star = now.stars_px2 < 0 or (track["frames"] > 4 and -np.inf < track["explanations"][_STAR] < 3 * _SWITCH)
        if (h == WITH_STARS and no_star) or (h == ON_SENSOR and track["moved"] >= ON_SKY):
            weights[h] = -50.0
    track["place_px"], track["time_s"] = places[weights.argmax()], now.time_s
    track["mount_px"], track["stars_px"] = now.mount_px, now.stars_px


@kernel
def _weigh(
    track: np.void, h: int, image: np.ndarray, corner_px: complex, spot: Spot, others: np.ndarray, now: Circumstances
) -> SpotFit:
    variance_px2 = track["covariances"][h, 0] + track["seeing_px2"] + now.mount_px2
    found = weigh(image, track["places_px"][h] - corner_px, variance_px2, spot, others, now.clutter)
    return SpotFit(found[0], found[1], found[2] + corner_px, found[3], found[4], found[5], found[6])


@kernel
def _has_jumped(
    track: np.void,
    findings: list[SpotFit],
    image: np.ndarray,
    corner_px: complex,
    spot: Spot,
    others: np.ndarray,
    now: Circumstances,
) -> bool:
    """Move all filters if the spot has jumped. One displaced frame may be the camera's fault, so it takes two."""
    best, again = -math.inf, track["jumped"] or now.untried_px > 0
    for h in range(FILTERS):
        best = max(best, track["weights"][h] + findings[h].log_ratio)
    track["jumped"] = False
    if best > BLOB_SNR or spot.snr < BLOB_SNR or track["frames"] < 2 or not (track["visible"] or again):
        return False
    variance_px2 = (_JUMP_WIDTHS * spot.width_px) ** 2 + now.untried_px**2
    found = weigh(image, track["place_px"] - corner_px, variance_px2, spot, others, now.clutter)
    chance = _SECOND_JUMP_CHANCE if again else _JUMP_CHANCE
    if math.log(chance * found.share + 1e-300) + found.log_ratio < max(best, -3.0):
        return False
    if not again:
        track["jumped"] = True
        for h in range(FILTERS):
            findings[h] = SpotFit(-2 * BLOB_SNR, 0.0, track["place_px"], 1.0, 0.0, 0.0, 0.0)
        return False
    track["places_px"][:] = found.place_px + corner_px
    track["covariances"][:, 0] += spot.width_px**2
    return True


@kernel
def _absorb(track: np.void, findings: list[SpotFit], now: Circumstances) -> None:
    # A faint spot must be given time to prove that it has gone. The longer it stays away, the less it is expected.
    shows, unseen = 1 / (1 + math.exp(-track["visibility"])), (now.time_s - track["seen_s"]) / now.interval_s
    shows += (1 - shows) * 0.3 / max(unseen, 1.0) ** 1.5 - shows * min(0.002 * track["snr"] ** 2, 0.05)
    weights, chances = np.exp(track["weights"]), np.empty(FILTERS)
    weights /= weights.sum()
    showing = 1e-300
    for h in range(FILTERS):
        ratio = shows * math.exp(min(findings[h].log_ratio, 50.0))
        showing += weights[h] * ratio
        weights[h] *= ratio + 1 - shows
        chances[h] = findings[h].share * ratio / (ratio + 1 - shows)
    # Noise that lasts is counted again with each frame.
    worth = 1 / (1 + 2 * min(track["frames"], 40) * now.lasting_noise / max(track["snr"] / BLOB_SNR, 1) ** 2)
    track["score"] = min(track["score"] + worth * math.log(weights.sum()), 30.0)
    track["best_score"] = max(track["best_score"], track["score"])
    track["visibility"] = min(math.log(showing / (1 - shows)), 20.0)
    track["visible"] = track["visibility"] > (_IS_GONE if track["visible"] else _SHOWS)
    weights /= weights.sum()
    best = weights.argmax()
    track["weights"][:] = np.log(weights / weights[best] + 1e-300)
    # A filter that is only kept in reserve may have run far off, and would drag the estimate.
    weights *= track["weights"] > _SWITCH / 2
    weights /= weights.sum()

    mean_px, square_px2, surprise, seeing_px2 = 0j, 0.0, 0.0, track["seeing_px2"] + now.mount_px2
    origin_px, track["velocity_px_s"], track["velocity_px2_s2"] = track["places_px"][best], 0j, 0.0
    for h in range(FILTERS):
        cov, chance, miss_px = track["covariances"][h], chances[h], findings[h].place_px - track["places_px"][h]
        total_px2 = cov[0] + seeing_px2 + findings[h].variance_px2
        squared = abs(miss_px) ** 2 / total_px2
        surprise += weights[h] * chance * track["seeing_px2"] / total_px2 * (min(squared / 2, 6.0) - 1)
        # This frame's place includes its seeing, which the filter leaves out.
        gain = (cov[0] + seeing_px2) / total_px2
        away_px = track["places_px"][h] + chance * gain * miss_px - origin_px
        unsure_px2 = (cov[0] + seeing_px2) * (1 - chance * gain) + chance * (1 - chance) * gain**2 * abs(
            miss_px
        ) ** 2 / 2
        mean_px, square_px2 = (
            mean_px + weights[h] * away_px,
            square_px2 + weights[h] * (unsure_px2 + abs(away_px) ** 2 / 2),
        )
        total_px2 = cov[0] + (total_px2 - cov[0]) * max((DEGREES + squared) / (DEGREES + 2), 1.0)
        gain, pace = cov[0] / total_px2, cov[1] / total_px2
        track["places_px"][h] += chance * gain * miss_px
        track["velocities_px_s"][h] += chance * pace * miss_px
        learnt_px2 = chance * (total_px2 - (1 - chance) * min(abs(miss_px) ** 2 / 2, 3 * total_px2))
        cov[0], cov[1], cov[2] = (
            cov[0] - gain**2 * learnt_px2,
            cov[1] - gain * pace * learnt_px2,
            cov[2] - pace**2 * learnt_px2,
        )
        track["velocity_px_s"] += weights[h] * track["velocities_px_s"][h]
        track["velocity_px2_s2"] += weights[h] * cov[2]
    track["place_px"], track["variance_px2"] = origin_px + mean_px, square_px2 - abs(mean_px) ** 2 / 2

    found, seen = findings[best], track["visible"] and chances[best] > 0.3
    track["frame_snr"] = found.snr if found.share > 0.3 else track["snr"] * track["visible"]
    track["covered"] = found.covered
    track["measured_px"], track["measured_px2"] = found.place_px, found.variance_px2 * seen
    if seen:
        track["seen_s"], track["frames"] = now.time_s, track["frames"] + 1
        track["seeing_px2"] = max(
            track["seeing_px2"] * math.exp(max(1.5 / (track["frames"] + 1), 0.06) * surprise), 1e-4
        )
    _learn_spot(track, found, chances[best], best == WITH_STARS, now)


@kernel
def _learn_spot(track: np.void, found: SpotFit, chance: float, is_star: bool, now: Circumstances) -> None:
    usual, first = track["snr"], 1 / (track["frames"] + 1)
    # A frame in the glare of a neighbour has more noise, which shows in the variance of its place.
    noise = max(found.variance_px2 * max(usual, found.snr) ** 2 / (2 * track["width_px"] ** 2) / 3, 1.0)
    chance /= noise if usual < 200 else 1.0
    odd = ((found.snr - usual) ** 2 - 1) / (max(usual, (usual + found.snr) / 2) ** 2 + 4)
    track["flicker"] = min(max(track["flicker"] + chance * max(first, 0.05) * (odd - track["flicker"]), 0.02), 1.0)
    track["snr"] = max(usual + chance * max(first, min(0.022 * usual**1.5, 0.3)) * (found.snr - usual), FAINTEST_SNR)
    if is_star and abs(now.drift_px_s) * now.exposure_s > 2 * (now.width_px or track["across_px"]):
        track["trail_px"], track["across_px"] = now.drift_px_s * now.exposure_s, now.width_px or track["across_px"]
        return
    doubt = track["width_doubt"] + min(1e-6 * usual**2, 2e-3)
    gain = chance * doubt / (doubt + found.variance_px2 / (2 * track["width_px"] ** 2) + 0.01)
    width_px = track["width_px"] * math.exp(min(max(gain * found.widening, -0.3), 0.3))
    track["width_px"], track["width_doubt"] = min(max(width_px, NARROWEST_PX), WIDEST_PX), doubt * (1 - gain)
    if track["frames"] > 2:
        track["across_px"], track["trail_px"] = track["width_px"], track["velocity_px_s"] * now.exposure_s
