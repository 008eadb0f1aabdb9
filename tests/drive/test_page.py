"""The page, in headless Chromium."""

import io
import warnings
from pathlib import Path

import numpy as np
import pytest
from drive.serving import BROWSER, QUIET, serve
from helpers import SMALL, dot, write_episode
from playwright.sync_api import expect, sync_playwright
from robot.emulators.model import FakeModel
from robot.rigs import arm_file, car_file, until

from actpred.data.episodes import load_episodes
from actpred.drive import session, station
from actpred.images import decode
from actpred.train import train

expect.set_options(timeout=20_000)
PHONE = {"viewport": {"width": 390, "height": 750}, "has_touch": True, "is_mobile": True}
SMALL_WINDOW = {"viewport": {"width": 720, "height": 360}}  # quick to draw without a GPU
GAMEPAD = """
const buttons = Array.from({ length: 16 }, () => ({ pressed: false, value: 0 }));
window.pad = { mapping: "standard", axes: [0, 0, 0, 0], buttons };
window.polls = 0;
navigator.getGamepads = () => (window.polls++, [null, window.pad]);
"""


@pytest.fixture(scope="module")
def browser():
    if not BROWSER:
        reason = "the driving page was not tested: install Chromium, or set CHROMIUM to the path of Chrome"
        warnings.warn(reason, stacklevel=1)
        pytest.skip(reason)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=QUIET)


@pytest.fixture
def visit(browser):
    contexts, errors = [], []

    def open_page(served, script="", **device):
        contexts.append(browser.new_context(**device or SMALL_WINDOW))
        page = contexts[-1].new_page()
        page.on("pageerror", errors.append)
        page.on("request", lambda request: request.url.startswith(served.url) or errors.append(request.url))
        page.add_init_script(script)
        page.goto(served.url)
        expect(page.locator("#rate")).to_contain_text("Hz")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


def press(page, key, who):
    page.keyboard.press(key)
    expect(page.locator("#who")).to_have_text(who)


def wait_steps(served, count):
    enough = len(served.steps) + count
    until(lambda: len(served.steps) >= enough)


def test_drive_by_keyboard_record_discard_trim_and_train(visit):
    with serve("sim:catch", hz=60) as served:
        page = visit(served)
        page.fill("#instruction", "<b>catch</b> 球")
        page.keyboard.press("Enter")
        press(page, "Enter", "You are driving")
        for ending, message in ("x", "Discarded"), ("k", "Kept"):
            page.keyboard.press("r")
            expect(page.locator("#clock")).to_be_visible()
            for key, speed in ("ArrowLeft", -1), ("d", 1):
                page.keyboard.down(key)
                until(lambda speed=speed: served.steps[-1].sent[0] == speed)
                wait_steps(served, 15)
                page.keyboard.up(key)
            page.keyboard.press(ending)
            expect(page.locator("#notice")).to_contain_text(message)
        picture = decode(io.BytesIO(page.locator("#cameras canvas").screenshot()))
        assert np.median(picture[:, picture.shape[1] // 2]) == pytest.approx(30, abs=3)
        episodes = load_episodes(Path("data"))
        actions = np.concatenate([episode.actions[:, 0] for episode in episodes])
        assert [speed for speed in actions[np.r_[True, np.diff(actions) != 0]] if speed] == [-1, 1]

        page.click("#show-review")
        expect(page.locator("#about")).to_contain_text("<b>catch</b> 球")
        assert served.session.mode == "stopped"
        episode = max(episodes, key=len)  # a new scene may have cut the recording
        page.click(f"#episodes [title={Path(episode.name).name}]")
        expect(page.locator("#title")).to_have_text(Path(episode.name).name)
        page.locator("#position").fill("1")
        page.click("#trim-start")
        expect(page.locator("#about")).to_contain_text(" of ")
        assert load_episodes(Path(episode.name))[0].start == 1
        page.click("#leave-out")
        expect(page.locator("#about")).to_contain_text("left out")
        page.click("#restore")
        expect(page.locator("#restore")).to_be_disabled()
        page.click("#play")
        expect(page.locator("#time")).to_contain_text(f"step {len(episode) - 1}")
        until(lambda: page.evaluate("document.querySelector('#frames img').naturalWidth") == 64)
    assert train(data_dir=Path("data"), epochs=1, **SMALL).exists()


def test_drive_a_car_by_touch_and_stop_it_with_a_second_finger(visit, board):
    with serve(car_file()) as served:
        page = visit(served, **PHONE)
        page.tap("#start")
        expect(page.locator("#who")).to_have_text("You are driving")
        stick, stop = (page.locator(name).bounding_box() for name in ("#stick", "#stop"))
        assert stop["y"] + stop["height"] <= 750
        thumb = {"x": stick["x"] + stick["width"] * 0.1, "y": stick["y"] + stick["height"] * 0.2, "id": 0}
        touch = page.context.new_cdp_session(page)
        touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [thumb]})
        until(lambda: board.pulses() == {1: 460, 0: 425})  # full left, and 6/7 of the half that the limit allows
        finger = {"x": stop["x"] + 50, "y": stop["y"] + 20, "id": 1}
        touch.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [thumb, finger]})
        expect(page.locator("#who")).to_have_text("Stopped")
        assert board.pulses() == {1: 375, 0: 370}


def test_a_gamepad_takes_over_from_a_model_that_the_page_loaded(visit, monkeypatch):
    monkeypatch.setattr(station, "ActionPredictorInference", lambda *_, **__: FakeModel(["speed"], [0.8], rate=40))
    with serve("sim:catch", hz=40) as served:
        page = visit(served, GAMEPAD)

        def push(button):
            for pressed in "true", "false":
                polls = page.evaluate(f"pad.buttons[{button}].pressed = {pressed}, polls")
                until(lambda polls=polls: page.evaluate("polls") > polls)

        expect(page.locator("#policy")).to_be_disabled()
        Path("new.onnx").touch()
        page.click("#load")
        expect(page.locator("#model")).to_have_text("new.onnx")
        push(0)
        expect(page.locator("#clock")).to_be_visible()
        push(3)
        expect(page.locator("#who")).to_have_text("The policy is driving")
        wait_steps(served, 3)
        page.evaluate("pad.axes[0] = -1")
        expect(page.locator("#who")).to_have_text("You are driving")
        until(lambda: served.steps[-1].sent[0] == -1)
        push(1)
        push(0)
        expect(page.locator("#notice")).to_contain_text("Kept")
    episodes = load_episodes(Path("data"))
    actions, by_policy = (np.concatenate([getattr(e, name) for e in episodes]) for name in ("actions", "by_policy"))
    assert (actions[by_policy] == np.float32(0.8)).all() and by_policy[0] and not by_policy[-1] and actions[-1] == -1
    assert np.array_equal(actions, [step.sent for step in served.steps])


@pytest.mark.parametrize("cut", ["hidden", "closed", "silent"])
def test_a_lost_page_stops_the_car_and_it_stays_stopped(visit, board, monkeypatch, cut):
    with serve(car_file()) as served:
        page = visit(served)
        press(page, "Enter", "You are driving")
        page.keyboard.down("w")
        until(lambda: board.pulses()[0] == 435)
        if cut == "hidden":
            page.evaluate("Object.defineProperty(document, 'hidden', {value: true}); 0")
            page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        elif cut == "closed":
            page.close()
        else:  # as when the Wi-Fi drops: nothing arrives, and nothing closes
            page.evaluate("window.send = WebSocket.prototype.send; WebSocket.prototype.send = () => {}; 0")
            monkeypatch.setattr(session, "SILENCE", 0.25)
        until(lambda: board.pulses()[0] == 370)
        if cut == "silent":
            page.evaluate("WebSocket.prototype.send = window.send; 0")
            expect(page.locator("#notice")).to_contain_text("link")
        ticks = served.station.loop.ticks
        until(lambda: served.station.loop.ticks > ticks + 4)
        assert board.pulses()[0] == 370 and served.session.mode == "stopped"


def test_a_second_page_watches_and_may_stop_a_walker(visit):
    with serve("sim:walker") as served:
        driver, watcher = visit(served), visit(served)
        press(driver, "Enter", "You are driving")
        driver.keyboard.down("1")
        until(lambda: {30, 75} <= {step.sent[0] for step in served.steps})
        expect(watcher.locator("#who")).to_have_text("Another page is driving")
        expect(watcher.locator("#start")).to_be_disabled()
        press(watcher, "Space", "Stopped")
        expect(driver.locator("#notice")).to_contain_text("another page")


def test_a_slider_moves_one_joint_of_the_arm(visit, arm, board):
    with serve(arm_file(arm, "[cameras]", 'main = { source = "picamera", size = "64x48" }')) as served:
        page = visit(served)
        press(page, "Enter", "You are driving")
        box = page.locator("#sliders input").nth(1)
        box.hover(position={"x": box.bounding_box()["width"] * 0.6, "y": 16})
        page.mouse.down()
        until(lambda: arm.get(56)[1] > 2200)
        assert np.delete(arm.get(56), 1).tolist() == [2048] * 5 and abs(np.diff(arm.moves, axis=0)).max() < 25


def test_review_says_when_it_is_empty_and_shows_inspects_warnings(visit):
    with serve("sim:catch") as served:
        page = visit(served)
        page.click("#show-review")
        expect(page.locator("#no-episodes")).to_be_visible()
        frames = [dot(n / 20, 0.5) * (n > 5) for n in range(20)]
        write_episode(Path("data/<i>a & b"), frames, np.linspace(-1, 1, 20)[:, None])
        page.click("#show-review")
        expect(page.locator("#warnings")).to_contain_text("black frames: images: steps 0-5")
        expect(page.locator("#episodes li")).to_contain_text("<i>a & b")
