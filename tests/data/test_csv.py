"""CSV logs as programs and spreadsheets write them."""

import csv
import io
import random
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from helpers import shade, shades

from actpred.data.episodes import load_episodes, rate_of
from actpred.images import jpeg

STEPS, START = range(60), datetime(2026, 3, 4, 9, 59, 58)
ACTIONS = [[n % 7 / 4 - 0.75, 980 + 10 * (n % 13), n > 40] for n in STEPS]
CLOCKS = [
    ("time", lambda n: n / 20),
    ("Time (ms)", lambda n: 50 * n + 7),
    ("t", lambda n: 50_000 * n),
    ("timestamp_ns", lambda n: 1_700_000_000 * 10**9 + n * 50_000_000),
    ("captureTime", lambda n: 1_700_000_000 + (n + 7) // 20),
    ("wall", lambda n: 1_700_000_000_000 + 50 * n),
    ("date", lambda n: 46085.5 + n / 20 / 86400),
    ("when", lambda n: (START + timedelta(seconds=n / 20)).isoformat()),
    ("when", lambda n: (START + timedelta(seconds=n / 20)).strftime("%d/%m/%Y %H:%M:%S")),
]


@pytest.fixture(autouse=True)
def frames(elsewhere):
    for n in STEPS:
        Path(f"{n}.jpg").write_bytes(jpeg(shade(n)))


def log(header, row, tail=""):
    Path("log.csv").write_text("\n".join([header, *map(row, STEPS)]) + "\n" + tail)
    return "import", "log.csv", "--output", "out"


@pytest.mark.parametrize("seed", range(36))
def test_a_log_rewritten_in_ordinary_ways_imports_the_same(cli, seed):
    rng, (name, clock) = random.Random(seed), CLOCKS[seed % len(CLOCKS)]
    delimiter, grouped, truth = rng.choice(",;\t"), rng.random() < 0.5, rng.choice(["01", ["no", "yes"], [False, True]])
    swap = str.maketrans(",.", ".,") if rng.random() < 0.4 else {}

    def spelled(value):
        return value if isinstance(value, str) else format(value, "," if grouped else "").translate(swap)

    rows = [
        [n, f"{n}.jpg", spelled(clock(n)), spelled(a), spelled(b), truth[c], "ok"]
        for n, (a, b, c) in enumerate(ACTIONS)
    ]
    rng.choice([list, list.reverse, rng.shuffle])(rows)
    columns = [*rng.sample(range(3), 3), 3, 4, 5, 6]
    table = [[row[i] for i in columns] for row in [["", "image", name, "steer", "pulse", "grip", "note"], *rows]]
    text = io.StringIO(rng.choice(["", "\ufeff"]) + rng.choice(["", "My robot\n\n"]))
    text.seek(0, io.SEEK_END)
    ending, quoting = rng.choice(["\n", "\r\n"]), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=quoting).writerows(table)
    Path("log.csv").write_bytes((text.getvalue() + rng.choice(["", "\n", "6", "\0\0\0"])).encode())
    assert "note (text)" in cli("import", "log.csv", "--output", "out")
    [episode] = load_episodes(Path("out"))
    assert shades(episode.frames["main"]) == list(STEPS) and episode.actions.tolist() == ACTIONS
    assert episode.columns == ["steer", "pulse", "grip"] and rate_of([episode.timestamps]) == pytest.approx(20, 0.01)


def test_a_comma_that_nothing_explains_names_the_flag(cli, refused):
    command = log("image,pulse", lambda n: f'{n}.jpg,"{980 + 10 * n:,}"')
    assert "line 4, column 2: '1,000' can be read in two ways; pass --decimal" in refused(*command)
    cli(*command, "--decimal", "point")
    assert load_episodes(Path("out"))[0].actions.max() == 1570


def test_a_clock_without_a_name_never_becomes_an_action(cli, refused):
    command = log("", lambda n: f"{n}.jpg,{n * 50},{n % 3}")
    assert "column 2 only ever rises" in refused(*command)
    assert "1 unnamed column; 20 Hz" in cli(*command, "--time-column", 2)


def test_a_duration_or_a_pulse_width_is_no_clock(cli):
    assert "steer_us, hold_time; " in cli(*log("image,steer_us,hold_time", lambda n: f"{n}.jpg,{1000 + n},{n % 4}"))


def test_a_skipped_second_is_a_pause(cli):
    cli(*log("image,time,a", lambda n: f"{n}.jpg,{n // 10 + 5 * (n >= 30)},{n % 2}"))
    assert [(len(e), rate_of([e.timestamps])) for e in load_episodes(Path("out"))] == [(30, 10), (30, 10)]


@pytest.mark.parametrize("tail", ["0.j", "0.jpg", "0.jpg,0.5", "0.jpg,0.5,", "0.jpg,0.5,-", "0.jpg,0.5,0.2"])
def test_a_torn_last_line_costs_only_itself(cli, tail):
    text = cli(*log("image,a,b", lambda n: f"{n}.jpg,0.5,{n % 4 / 4:.3f}", tail))
    assert "60 frames" in text and "line 62" in text


def test_a_log_that_grew_or_was_corrected_is_not_doubled(cli):
    command = log("image,a", lambda n: f"{n}.jpg,{n % 2}" * (n < 40))
    cli(*command)
    cli(*log("image,a", lambda n: f"{n}.jpg,{n % 3}"))
    [episode] = load_episodes(Path("out"))
    assert np.array_equal(episode.actions[:, 0], np.arange(60) % 3)
