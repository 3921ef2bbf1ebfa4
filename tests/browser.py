"""Headless Chromium, for looking at reports. Run this file to remake the README's picture:

python tests/browser.py RUN/report.html docs/report.png
"""

import os
import shutil
import sys
from pathlib import Path

from selenium import webdriver

_FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking "
    "disable-component-update disable-sync disable-dev-shm-usage hide-scrollbars"
)


def chromium():
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert browser, "chromium must be on PATH"
    assert driver, "chromedriver must be on PATH"
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for flag in _FLAGS.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def resize(browser, width, height):
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def show(browser, file, width=1000):
    resize(browser, width, 900)
    browser.get(Path(file).absolute().as_uri())


def picture(browser, report, file):
    """The first screen, down to the end of its answers."""
    show(browser, report)
    bottom = browser.execute_script(
        'return document.querySelector(".answers").getBoundingClientRect().bottom'
    )
    resize(browser, 1000, round(bottom) + 12)
    browser.save_screenshot(file)


if __name__ == "__main__":
    with chromium() as opened:
        picture(opened, *sys.argv[1:])
