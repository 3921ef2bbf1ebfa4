"""Runs for the tests of reports and exports, and a reader for a report's HTML."""

import itertools
import re
from html.parser import HTMLParser

import numpy as np
from toys import walk

from ast_sampling import Actor, ASTSimulator, Gaussian, Lane, Signals, search, write_report
from ast_simulators.geometry import Box, least_gap

# Markup, an end of script, a formula, a template, mathematics, and what XML and UTF-8 cannot hold.
AWKWARD = "=1+1 <img src=x onerror=\"document.title='ran'\"></script>{{7*7}} $x$ 'é' 速\x01\ud800"
READABLE = AWKWARD[:-2]


class Swerve(ASTSimulator):
    """A car at 10 m/s drifts off its lane. A van is there only in steps 1 and 2."""

    def __init__(self, name="car", time_step=0.5):
        self.name, self.time_step = name, time_step

    def describe_signals(self):
        actors = [
            Actor(self.name, "x", f"{self.name} y", "heading", is_ego=True),
            Actor("van", "van_x", 7.0, kind="truck"),
            Actor(f"${self.name}", 30.0, -5.0, kind="pedestrian", length=0.5, width=0.5),
        ]
        lanes = [Lane([(-10, 0), (100, 0)], 8.0)]
        return Signals(self.time_step, {f"{self.name} y": self.name}, actors, lanes)

    def reset(self, s_0):
        self._step, self._y, self._heading = -1, 0.0, 0.0

    def closed_loop_step(self, action):
        self._step += 1
        self._y += action[0]
        self._heading = np.arctan2(action[0], 5)

    def is_goal(self):
        return self._y > 4 and self._step > 3

    def get_reward_info(self):
        info = {"x": 5.0 * self._step, f"{self.name} y": self._y, "heading": self._heading}
        van = {"van_x": 20.0 + self._step} if self._step in (1, 2) else {}
        return info | van | {"distance": max(4 - self._y, 0), "gear": self.name}


def swerve(name="car", time_step=0.5, **changes):
    disturbance = Gaussian(std=[1.0], names=[name], units=[name])
    return walk(Swerve(name, time_step), 10, disturbance=disturbance, name=name, **changes)


def saved(problem, out="run", **options):
    options = {"solver": "random", "episodes": 120, "workers": 0, "keep": 3} | options
    return search(problem, out=out, **options)


class Page(HTMLParser):
    """`elements` holds each tag with its attributes, and `text` all that a reader sees."""

    def __init__(self, markup):
        super().__init__()
        self.elements, self._pieces = [], []
        self.feed(markup)
        self.text = " ".join(" ".join(self._pieces).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem not in ("script", "style"):
            self._pieces.append(data)

    def all(self, tag, style=None):
        return [
            attributes
            for name, attributes in self.elements
            if name == tag and (style is None or style in attributes.get("class", "").split())
        ]


def failing_frame(markup):
    """In a page's first picture: the ego's box, that of the one hit, and the marked point."""
    picture = markup[markup.index('<svg class="scene"') :].partition("</svg>")[0]
    number = r"(-?[\d.]+)"
    boxes = []
    for role in ("ego", "other hit"):
        body = rf'"actor {role}".*?translate\({number} {number}\).*?rotate\({number}\)'
        found = re.search(rf'{body}.*?width="{number}" height="{number}"', picture, re.DOTALL)
        x, y, degrees, length, width = map(float, found.groups())
        boxes.append(Box(x, y, np.radians(degrees), length, width))
    point = re.search(rf'"contact" transform="translate\({number} {number}\)', picture)
    return *boxes, Box(*map(float, point.groups()), 0, 0.1, 0.1)


def assert_shows_contact(run):
    """By the simulators' own geometry, to the rounding of a picture that is 1,000 wide."""
    markup = write_report(run).path.read_text(encoding="utf-8")
    pictures = markup.split('<figure class="player">')[1:]
    assert len(pictures) > 1
    for picture in pictures:
        for one, other in itertools.combinations(failing_frame(picture), 2):
            assert least_gap((one, one), (other, other)) < 0.5
        assert "Collision at" in picture
