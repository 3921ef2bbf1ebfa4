"""Reports in headless Chromium."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from browser import chromium, picture, show
from helpers import wait_for
from report_cases import AWKWARD, READABLE, saved, swerve
from selenium.webdriver import ActionChains, Keys

from ast_sampling import Uniform, boundary, campaign, estimate, fit, write_report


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


def emulate(browser, scheme="light"):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def test_a_plot_gives_its_values_at_the_slider_and_under_the_pointer(browser):
    best = saved(swerve("m")).best
    show(browser, write_report("run"))
    chart, action = (
        browser.find_element("xpath", f"//article//figure[figcaption[normalize-space()='{each}']]")
        for each in ("m y m", "m m")
    )

    def reading(figure):
        words = figure.find_element("css selector", ".reading").text
        time, value = re.fullmatch(r"(\S+) s: (\S+) m\s+undisturbed 0 m", words).groups()
        return float(time), float(value)

    find(browser, "input").send_keys(Keys.HOME, Keys.RIGHT)  # that of the first screen
    assert reading(chart) == pytest.approx((1, best.trace["m y"][1]), rel=1e-3)
    assert reading(action) == pytest.approx((1, best.actions[1, 0]), rel=1e-3)
    mark = chart.find_element("css selector", ".mark").rect
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", chart)
    offset = mark["x"] - chart.rect["x"] - chart.rect["width"] / 2
    ActionChains(browser).move_to_element_with_offset(chart, round(offset), 0).perform()
    assert reading(chart) == pytest.approx((len(best.actions) / 2, best.trace["m y"][-1]), rel=1e-3)
    ActionChains(browser).move_to_element(action).perform()
    assert reading(chart)[0] == 1


def test_paper_shows_the_failure_wherever_the_slider_was(browser):
    saved(swerve())
    show(browser, write_report("run"))
    cars = browser.find_elements("css selector", ".actor.ego")
    at_failure = [each.get_dom_attribute("transform") for each in cars]
    for slider in browser.find_elements("css selector", "input"):
        slider.send_keys(Keys.HOME)
    assert cars[0].get_dom_attribute("transform") != at_failure[0]
    browser.execute_script("""addEventListener("beforeprint", () => {
        window.printed = [...document.querySelectorAll(".actor.ego")].map(
            (each) => each.getAttribute("transform"));
    })""")
    browser.print_page()
    assert browser.execute_script("return window.printed") == at_failure


def luminance(colour):
    parts = np.array(re.findall(r"[\d.]+", colour)[:3], float) / 255
    return ((parts + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722]


def test_every_page_reads_on_a_phone_in_the_dark(browser):
    problem = swerve(initial_state={"start": Uniform(0, 1)})
    runs = [saved(problem), boundary(problem, 20, workers=0, out="map")]
    runs.append(estimate(problem, method="monte-carlo", episodes=100, workers=0, out="rate"))
    jobs = campaign({"problems": [problem], "solvers": ["random"], "episodes": 60}, workers=0)
    fit(
        {"x": np.random.default_rng(0).normal(size=500)},
        columns=["x"],
        law="gaussian",
        out="l.toml",
    )
    emulate(browser, scheme="dark")
    try:
        for page in ("l.html", write_report(jobs.folder), write_report(*runs, baseline=runs)):
            show(browser, page, width=390)
            assert browser.execute_script("return document.documentElement.scrollWidth") == 390
            paper = luminance(find(browser, "body").value_of_css_property("background-color"))
            inks = browser.execute_script("""return [...new Set([...document.querySelectorAll(
                "p, h2, h3, a, td, th, dt, dd, .tag")].map((it) => getComputedStyle(it).color))]""")
            assert paper < 0.02
            assert min((luminance(ink) + 0.05) / (paper + 0.05) for ink in inks) > 4.5  # WCAG AA
            assert browser.get_log("browser") == []
        for part in ("h2", ".scene", "h3"):  # what happened, its picture, and how unlikely it is
            box = find(browser, f"#verdict {part}").rect
            assert box["y"] + box["height"] < 844
    finally:
        emulate(browser)
