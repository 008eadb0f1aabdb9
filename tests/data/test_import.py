import json
from pathlib import Path

import pytest
from helpers import shade, shades

from actpred.data.episodes import load_episodes, rate_of
from actpred.data.importers import convert
from actpred.images import jpeg


def imported(folder="out"):
    """Each episode's frame numbers, once every frame is known to be beside its own action."""
    episodes = load_episodes(Path(folder))
    for episode in episodes:
        assert shades(episode.frames["main"]) == (episode.actions[:, 0] * 4).tolist()
    return [shades(episode.frames["main"]) for episode in episodes]


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def tub():
    """24 records: 3 is deleted, 8 follows a pause, 12 starts a session and 16 was driven by the autopilot."""
    Path("tub/images").mkdir(parents=True)
    for n in range(24):
        Path(f"tub/images/{n}.jpg").write_bytes(jpeg(shade(n)))
        record = {"_index": n, "_timestamp_ms": 50 * n + 900 * (n >= 8), "_session_id": str(n >= 12)}
        record |= {"cam/image_array": f"{n}.jpg", "user/angle": n / 4, "user/throttle": 1}
        with open(f"tub/catalog_{n // 2}.catalog", "a") as file:
            print(json.dumps(record | {"user/mode": "local" if n == 16 else "user"}), file=file)
    index = {"paths": [f"catalog_{n}.catalog" for n in range(12)], "deleted_indexes": [3]}
    Path("tub/manifest.json").write_text("[]\n[]\n{}\n{}\n" + json.dumps(index))
    return [list(range(*span)) for span in [(0, 3), (4, 8), (8, 12), (12, 16), (17, 24)]]


def test_a_tub_is_cut_where_it_is_not_continuous(tub, cli):
    before = snapshot("tub")
    cli("import", "tub", "--output", "out")
    assert imported() == tub and snapshot("tub") == before
    assert Path("out/episode_002/images/0000.jpg").read_bytes() == Path("tub/images/4.jpg").read_bytes()
    assert rate_of(episode.timestamps for episode in load_episodes(Path("out"))) == 20


def test_a_power_cut_costs_only_what_it_damaged(tub, cli):
    Path("tub/images/19.jpg").write_bytes(b"")
    Path("tub/images/0.jpg").unlink()
    Path("tub/catalog_11.catalog").write_bytes(
        b"\0" * 9 + Path("tub/catalog_11.catalog").read_bytes()[:-30] + b"\0" * 9
    )
    text = cli("import", "tub", "--output", "out")
    assert imported() == [[1, 2], *tub[1:4], [17, 18], [20, 21, 22]]
    assert all(
        f"1 records {what}" in text for what in ("whose image is missing", "whose image is empty", "that are torn")
    )


def test_an_interrupted_import_can_be_run_again(tub, cli, monkeypatch):
    new_episode = convert.new_episode
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(convert, "new_episode", lambda out: 1 / 0 if (out / "episode_002").exists() else new_episode(out))
        cli("import", "tub", "--output", "out")
    assert "2 episodes were there already" in cli("import", "tub", "--output", "out")
    assert imported() == tub and len(list(Path("out").iterdir())) == 5


def test_no_path_leads_out_of_the_source(tub, cli, refused):
    Path("secret.jpg").write_bytes(jpeg(shade(200)))
    Path("tub/images/0.jpg").unlink()
    Path("tub/images/0.jpg").symlink_to(Path("secret.jpg").absolute())
    Path("tub/catalog_0.catalog").write_text(
        Path("tub/catalog_0.catalog").read_text().replace("1.jpg", "../../secret.jpg")
    )
    assert "2 records with a path or link that leads out" in cli("import", "tub", "--output", "out")
    assert imported()[0] == [2]
    Path("tub/log.csv").write_text(f"../secret.jpg,1\n{Path('secret.jpg').absolute()},1\n")
    assert "nothing to import" in refused("import", "tub/log.csv", "--output", "out")
    assert "inside the source" in refused("import", "tub", "--output", "tub/out")


def test_a_udacity_log_from_another_computer(cli):
    Path("sim/IMG").mkdir(parents=True)
    with open("sim/driving_log.csv", "w", encoding="gbk", newline="\r\n") as file:
        for n in range(6):
            name = f"2020_01_02_03_04_{5 + 9 * (n > 3):02d}_{n}00.jpg"
            Path(f"sim/IMG/center_{name}").write_bytes(jpeg(shade(n)))
            paths = [rf"C:\Users\小明\IMG\{side}_{name}" for side in ("center", "left", "right")]
            print(*paths, n / 4, 1, 0, 30.2, sep=", ", file=file)
    assert "steering, throttle, brake; 10 Hz" in cli("import", "sim", "--output", "out")
    assert imported() == [[0, 1, 2, 3], [4, 5]]


@pytest.mark.parametrize(
    "text",
    [
        "image,steer,time\nf/1.jpg,0.25,100\nf/2.jpg,0.5,150\n",
        "\ufeffsteer;image;time\r\n0,25;f\\1.jpg;0,1\r\n;;\r\n0,5;f\\2.jpg;0,15",
        '"/home/someone/f/1.jpg"\t.25\n\n"/home/someone/f/2.jpg"\t5e-1\n',
    ],
)
def test_logs_as_people_save_them(tmp_path, cli, refused, text):
    (tmp_path / "f").mkdir()
    for n in 1, 2:
        Path(f"f/{n}.jpg").write_bytes(jpeg(shade(n)))
    Path("log.csv").write_bytes(text.encode())
    cli("import", "log.csv", "--output", "out")
    assert imported() == [[1, 2]] and load_episodes(Path("out"))[0].actions.shape == (2, 1)
    Path("log.csv").write_text("image,steer\nf/1.jpg,1\nf/2.jpg,left\n")
    assert "line 3, column 2: 'left'" in refused("import", "log.csv", "--output", "out")


def test_nothing_is_renamed_onto_a_folder_which_windows_refuses(tub, cli, monkeypatch):
    def strict(move):
        def moved(source, target):
            if Path(target).is_dir():
                raise PermissionError(13, "Access is denied", str(target))
            return move(source, target)

        return moved

    for name in "rename", "replace":
        monkeypatch.setattr(Path, name, strict(getattr(Path, name)))
    cli("import", "tub", "--output", "out")
    assert "Moved 2 outdated" in cli("import", "tub", "--output", "out", "--with-deleted")
    assert sorted(imported()) == [list(range(8)), *tub[2:]]
