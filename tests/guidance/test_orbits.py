import json
import math
from datetime import UTC, datetime

import numpy as np
import pytest
from sgp4.api import WGS72, Satrec
from sgp4.exporter import export_omm, export_tle
from sgp4.io import compute_checksum
from skyfield.api import EarthSatellite, load, wgs84
from skyfield.framelib import true_equator_and_equinox_of_date

from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.catalogue import Catalogue
from slr_tracker.guidance.orbits.earth import is_sunlit
from slr_tracker.guidance.orbits.prediction import summarise
from slr_tracker.messages import DAY_NS, parse_time
from slr_tracker.session.orbit_files import OrbitFiles, predictions_in, ut1_minus_utc_s
from slr_tracker.simulation.closed_loop import START_NS
from tests.support import cpf_text, ephemeris, orbit_m, seen_from

EPOCH_NS = parse_time("2024-05-08T12:00:00")


def satrec(number=25544, revolutions=15.5):
    satellite = Satrec()
    elements = 2e-4, 0.0, 0.0, 0.0004, 1.0, math.radians(51.6), 2.0, revolutions * 2 * math.pi / 1440, 3.0
    satellite.sgp4init(WGS72, "i", number, EPOCH_NS / DAY_NS + 7306, *elements)
    satellite.classification, satellite.intldesg, satellite.elnum, satellite.revnum = "U", "98067A", 999, 1
    return satellite


TLE = "TEST SAT\n{}\n{}\n".format(*export_tle(satrec()))
OMM = export_omm(Satrec.twoline2rv(*export_tle(satrec())), "TEST SAT")
CSV = f"{','.join(OMM)}\n{','.join(map(str, OMM.values()))}\n"


def choose(predictions, *wanted):
    return Catalogue(tuple(predictions)).choose(*wanted)


def read(text, encoding="utf-8"):
    return predictions_in(text.encode(encoding), "file")


@pytest.mark.parametrize("revolutions", [15.5, 6.4, 1.7])
@pytest.mark.parametrize("aside_deg", [(0, 0.02), (-3, 0)], ids=["zenith", "north"])
def test_directions_agree_with_skyfield(revolutions, aside_deg):
    lines, timescale = export_tle(satrec(revolutions=revolutions)), load.timescale()
    theirs, top_ns = EarthSatellite(*lines), EPOCH_NS + 3600 * 10**9

    def moment(utc_ns):
        return timescale.from_datetime(datetime.fromtimestamp(utc_ns / 1e9, UTC))

    below = wgs84.subpoint_of(theirs.at(moment(top_ns)))
    place = float(below.latitude.degrees + aside_deg[0]), float(below.longitude.degrees + aside_deg[1])
    site = {"latitude_deg": place[0], "longitude_deg": place[1], "height_m": 1200}
    ours = seen_from(site, read("\n".join(lines))[0], ut1_minus_utc_s(top_ns))
    azimuths = []
    for utc_ns in top_ns + np.arange(-90, 90, 1.37) * 10**9 // 1000 * 1000:
        look = ours.look(int(utc_ns))
        elevation, azimuth, _ = (theirs - wgs84.latlon(*place, 1200)).at(moment(utc_ns)).altaz()
        across = ((look.azimuth_deg - azimuth.degrees + 180) % 360 - 180) * math.cos(elevation.radians)
        assert 3600 * math.hypot(across, look.elevation_deg - elevation.degrees) < 1
        azimuths.append(look.azimuth_deg)
    assert np.ptp(azimuths) > 90


def test_star_drift_in_right_ascension_and_declination_agrees_with_skyfield():
    site = {"latitude_deg": 47, "longitude_deg": 15}
    look = seen_from(site, read(TLE)[0], ut1_minus_utc_s(EPOCH_NS), equatorial=True).look(EPOCH_NS)
    seen = (EarthSatellite(*TLE.splitlines()[1:]) - wgs84.latlon(47, 15)).at(
        load.timescale().utc(2024, 5, 8, 12, 0, [-0.5, 0.5])
    )
    declination, right_ascension, _ = seen.frame_latlon(true_equator_and_equinox_of_date)
    rate = 3600 * complex(
        np.diff(right_ascension.degrees)[0] * np.cos(declination.radians.mean()), np.diff(declination.degrees)[0]
    )
    assert look.star_drift_arcsec_s == pytest.approx(-rate, rel=1e-3)


@pytest.mark.parametrize(
    ("height_km", "rate", "lead"), [(500, 3100, 10.5), (1490, 990, 9.8), (5900, 200, 7.8), (23200, 33, 5.0)]
)
def test_rate_and_point_ahead_overhead(height_km, rate, lead):
    """The usual table ignores Earth's spin, which moves the station sideways by 465 m/s."""
    look = ephemeris("x", 1, height_km * 1e3, aside_deg=0.001, spin=False).look(START_NS)
    assert abs(look.rate_arcsec_s) == pytest.approx(rate, rel=0.02)
    assert look.along_and_cross(look.point_ahead_arcsec).real == pytest.approx(lead, abs=0.06)


def test_signs_of_the_track():
    look = ephemeris("x", 1, 1e6, aside_deg=10, spin=False).look(START_NS)
    # Due east and heading north, so toward smaller azimuth.
    assert look.azimuth_deg == pytest.approx(90) and look.rate_arcsec_s.real < 0
    assert look.along_and_cross(-2 - 1j) == pytest.approx(2 + 1j, abs=1e-3)
    assert look.time_bias_s(-0.01 * look.rate_arcsec_s) == pytest.approx(0.01)


def test_the_shadow_is_opposite_the_sun():
    noon_ns = np.full(3, parse_time("2026-03-20T12:07:00"))
    assert is_sunlit(np.array([[7e6, 0, 0], [-7e6, 0, 0], [-7e6, 6.5e6, 0]]), noon_ns).tolist() == [True, False, True]


@pytest.mark.parametrize("version", [1, 2])
def test_cpf_interpolates_to_a_centimetre(version):
    table = read(cpf_text("lageos1", 8820, 5.9e6, version=version, step_s=300))[0]
    seconds = np.array([-4000.5, 17.25, 4400])
    assert table.name == "lageos1"
    assert np.abs(table.positions_m(START_NS + (seconds * 1e9).astype(int), 0) - orbit_m(seconds, 5.9e6)).max() < 0.01


@pytest.mark.parametrize(
    "text",
    [
        "0 " + TLE,
        "# fetched today\n\n" + TLE.replace("\n", "  \r\n\r\n"),
        TLE.replace("  ", "\xa0\xa0"),
        json.dumps([OMM]),
        json.dumps({key: str(value) for key, value in OMM.items()}),
        CSV,
        "Elements;;\n;;\n" + CSV.replace(",", ";").replace(".", ",").replace("T12:00:00,", " 12:00:00.") + ";;;\n",
        "CCSDS_OMM_VERS = 2.0\nCOMMENT x\n" + "".join(f"{key} = {value}\n" for key, value in OMM.items()),
        '<omm xmlns="urn:x"><segment>' + "".join(f"<{k}>{v}</{k}>" for k, v in OMM.items()) + "</segment></omm>",
    ],
    ids=["0-name", "windows", "web", "json", "json-text", "csv", "spreadsheet", "kvn", "xml"],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_every_form_of_an_element_set_gives_the_same_orbit(text, encoding):
    (found,), (clean,), later_ns = read(text, encoding), read(TLE), np.array([EPOCH_NS + DAY_NS])
    assert (found.name, found.numbers[0]) == ("TEST SAT", "25544")
    assert np.abs(found.positions_m(later_ns, 0) - clean.positions_m(later_ns, 0)).max() < 1


def test_large_catalogue_numbers():
    lettered = read("\n".join(export_tle(satrec(100001))))
    assert choose(lettered, "100001", EPOCH_NS, 7) is choose(lettered, "A0001", EPOCH_NS, 7)
    assert choose(read(json.dumps(OMM | {"NORAD_CAT_ID": 800000001})), "800000001", EPOCH_NS, 7)


CPF = cpf_text("lageos1", 8820, 5.9e6, EPOCH_NS)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CPF.removesuffix("99\n"), "cut short"),
        (CPF[: len(CPF) // 2 - 20], "cut short"),
        (CPF.replace(" 1 1 0 0 0 1", " 1 1 1 0 0 1"), "line 2: only Earth-fixed"),
        (CPF.replace("10 0", "10 1", 1), "line 4: transmit and receive"),
        (TLE.rsplit("\n", 2)[0], "must be followed by its line 2"),
        (" ".join(TLE.split(" ")).replace("  ", " "), "line 2: .* columns have shifted"),
        (CSV.replace(OMM["EPOCH"], "08/05/2024 12:00"), "record 1: EPOCH is"),
        (json.dumps({k: v for k, v in OMM.items() if k != "BSTAR"}), "BSTAR is missing"),
        ("hello", "not an orbit prediction"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_the_cause(text, cause):
    with pytest.raises(Refusal, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("text", "target", "days", "cause"),
    [
        (CPF, "LAGEOS-1", 1, "is stale: it covers"),
        (CPF, "8820", -1, "has not begun"),
        (CPF.replace("43200.000000 0", "43200.000000 38"), "lageos1", 0, "leap second"),
        (TLE, "test sat", 30, "30.0 days away"),
        (TLE.replace("51.6", "51.7"), "25544", 0, "wrong checksum"),
        (TLE, "ajisai", 0, "no prediction is loaded"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unusable_prediction_is_refused_with_the_cause(text, target, days, cause):
    with pytest.raises(Refusal, match=cause):
        choose(read(text), target, EPOCH_NS + days * DAY_NS, 7)


def test_a_folder_prefers_tables_skips_bad_files_and_sees_new_ones(tmp_path):
    files = OrbitFiles([tmp_path])
    (tmp_path / "notes.txt").write_text("fetch daily")
    assert "notes.txt: not an orbit" in files.read().refused[0]
    (tmp_path / "all.tle").write_text(TLE)
    (tmp_path / "iss.hts").write_text(cpf_text("iss", 25544, 4e5, EPOCH_NS))
    for name, time_ns, file in (("test sat", EPOCH_NS, "iss.hts"), ("iss", EPOCH_NS + DAY_NS, "all.tle")):
        for catalogue in (files.read(), files.read().shortlist(name, time_ns, 7)):
            assert catalogue.choose(name, time_ns, 7).origin.endswith(file)
    with pytest.raises(Refusal, match="site.latitude_deg"):
        seen_from({}, read(TLE)[0]).look(EPOCH_NS)


def test_the_update_of_a_table_wins_whatever_the_files_are_called():
    first, update = (CPF.replace("3 14 12 100 01", f"3 14 {hour} 4 0{n}") for hour, n in ((1, 1), (13, 2)))
    tables = [*predictions_in(first.encode(), "a"), *predictions_in(update.encode(), "b")]
    assert {choose(order, "lageos1", EPOCH_NS, 7).origin for order in (tables, tables[::-1])} == {"b"}


def with_checksum(line):
    return line[:68] + str(compute_checksum(line))


def test_elements_for_another_propagator_are_not_used():
    name, first, second = TLE.splitlines()
    for text in (
        f"{name}\n{with_checksum(first[:62] + '4' + first[63:])}\n{second}",
        json.dumps(OMM | {"EPHEMERIS_TYPE": 4}),
    ):
        with pytest.raises(Refusal, match="SGP4-XP"):
            choose(predictions_in(text.encode(), "a"), "TEST SAT", EPOCH_NS, 7)


def test_half_a_set_and_a_record_that_is_none_are_named():
    for text in (ODD_SET.splitlines()[2] + "\n" + TLE, json.dumps([None, OMM])):
        said = summarise(predictions_in(text.encode(), "a"))
        assert len(said["targets"]) == len(said["unusable"]) == 1


def test_uncatalogued_objects_are_not_one_object():
    text = "".join(
        "{}\n{}\n{}\n".format(name, *export_tle(satrec(99999, n))) for name, n in (("SAT-A", 15), ("SAT-B", 14))
    )
    assert [choose(predictions_in(text.encode(), "a"), name, EPOCH_NS, 7).name for name in ("sat-a", "sat-b")] == [
        "SAT-A",
        "SAT-B",
    ]


ODD_SET = """ODD
1 53577U 22101BC  25345.55693763 -.00000288  00000+0 87000-10 0  9990
2 53577  53.2164 126.6403 0001273  93.5000 266.6146 15.08840000182347
"""


@pytest.mark.parametrize("text", [TLE + ODD_SET, json.dumps([OMM, {"OBJECT_NAME": "ODD", "NORAD_CAT_ID": 53577}])])
def test_one_odd_set_costs_only_its_own_object(text):
    sets = predictions_in(text.encode(), "a")
    assert choose(sets, "TEST SAT", EPOCH_NS, 7).name == "TEST SAT"
    assert summarise(sets)["targets"] == ["TEST SAT"] and summarise(sets)["unusable"][0].startswith("ODD is damaged")
    with pytest.raises(Refusal, match="ODD is damaged"):
        choose(sets, "53577", EPOCH_NS, 7)


def test_a_month_of_catalogues_is_kept_as_one_and_a_deleted_one_is_missed(tmp_path):
    for day in range(1, 31):
        (tmp_path / f"{day}.json").write_text(json.dumps(OMM | {"EPOCH": f"2024-04-{day:02d}T12:00:00"}))
    files = OrbitFiles([tmp_path], lambda: EPOCH_NS)
    assert [each.origin[-7:] for each in files.read().predictions] == ["30.json"]
    (tmp_path / "30.json").unlink()
    assert [each.origin[-7:] for each in files.read().predictions] == ["29.json"]
