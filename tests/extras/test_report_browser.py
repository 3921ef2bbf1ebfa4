"""Reports in headless Chromium."""

import json
from pathlib import Path

import numpy as np
import pytest
from browser import chromium, picture, show
from helpers import wait_for
from report_cases import AWKWARD, READABLE, saved, swerve
from selenium.webdriver import Keys

from ast_sampling import write_report


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


def find(browser, selector):
    return browser.find_element("css selector", selector)


def centre(browser, selector):
    box = find(browser, selector).rect
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def test_the_slider_moves_the_actors_to_their_poses(browser):
    best = saved("crosswalk-easy", solver="auto", episodes=2500).best
    show(browser, report := write_report("run"))
    slider, metre = find(browser, "input"), find(browser, ".ego .body").rect["width"] / 4.4
    for keys, step in (([Keys.END], best.failure_index), ([Keys.HOME, *[Keys.RIGHT] * 9], 9)):
        slider.send_keys(*keys)
        seen = centre(browser, ".other .body") - centre(browser, ".ego .body")
        trace = {name: values[step] for name, values in best.trace.items()}
        true = [trace["pedestrian_x"] - trace["car_x"], -trace["pedestrian_y"]]  # y runs down
        np.testing.assert_allclose(seen / metre, true, rtol=0.02, atol=0.05)
        assert find(browser, "output").text == f"{(step + 1) / 10:g} s"
    find(browser, "button").click()
    wait_for(lambda: int(slider.get_property("value")) > 9)
    assert browser.get_log("browser") == []
    picture(browser, report, "picture.png")
    assert Path("picture.png").read_bytes().startswith(b"\x89PNG")


def test_an_absent_actor_is_hidden(browser):
    saved(swerve())
    show(browser, write_report("run"))
    van = browser.find_element("xpath", "//*[@data-track][*[text()='van']]")
    shown = []
    for key in (Keys.HOME, Keys.RIGHT, Keys.RIGHT, Keys.RIGHT):
        find(browser, "input").send_keys(key)
        shown.append(van.value_of_css_property("display") != "none")
    assert shown == [False, True, True, False]


def test_it_is_offline_fits_a_phone_and_runs_none_of_a_users_text(browser):
    saved(swerve(AWKWARD, version="x" * 300))
    browser.get_log("performance")
    show(browser, report := write_report("run"), width=360)
    events = [json.loads(each["message"])["message"] for each in browser.get_log("performance")]
    requested = {each["params"].get("request", {}).get("url") for each in events}
    assert requested - {None, "data:,"} == {report.path.as_uri()}
    assert browser.get_log("browser") == []
    assert find(browser, "h1").text == READABLE
    assert browser.title == f"{READABLE}: stress test report"
    assert browser.execute_script("return document.documentElement.scrollWidth") == 360


def test_it_works_inside_a_notebook(browser):
    saved(swerve())
    cell = write_report("run")._repr_html_()
    Path("notebook.html").write_text(f'<meta charset="utf-8">{cell}', encoding="utf-8")
    show(browser, "notebook.html")
    browser.switch_to.frame(0)
    find(browser, "input").send_keys(Keys.HOME)
    find(browser, "a[href='#errors']").click()
    assert find(browser, "output").get_property("value") == "0.5 s"
    assert browser.get_log("browser") == []
