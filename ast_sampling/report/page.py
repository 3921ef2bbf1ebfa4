"""The function behind `ast-sampling report`."""

import functools
import html
import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import jinja2

from .. import __version__
from ..campaigns.result import is_campaign, open_campaign
from ..core.flags import Argument, Flag
from ..core.wording import counted
from ..results import boundary_summary, findings, headline
from ..results.folders import full_path
from ..results.ranges import has_ranges
from . import answers, maps, provenance, scene
from .campaign import CampaignView
from .evidence import gather
from .files import Location, Written, output_file, whole_file
from .progress import progress_charts
from .text import xml_text


class Report(Written):
    """A report's file. A notebook shows it in place."""

    def _repr_html_(self) -> str:
        # Links within the page would otherwise resolve against the notebook's address.
        page = self.path.read_text("utf-8").replace("<head>", '<head><base href="about:srcdoc">', 1)
        return (
            f'<iframe title="Report" sandbox="allow-scripts" srcdoc="{html.escape(page)}" '
            'style="width: 100%; height: 48rem; border: 0"></iframe>'
        )


def write_report(
    folder: Annotated[Location, Argument("DIR", "the folder of a run or a campaign")],
    *others: Annotated[
        Location, Argument("MORE...", "the same problem's map or estimate, for the same page")
    ],
    baseline: Annotated[
        Location | Sequence[Location] | None,
        Flag("OLD...", "earlier runs of the problem, to show what has changed"),
    ] = None,
    out: Annotated[
        Location | None, Flag("DIR", "the file to write (default: DIR/report.html)")
    ] = None,
) -> Report:
    """Write one HTML file about a problem's runs, or about a campaign. This runs no code from them.

        write_report("runs/first", out="first.html")

    Args:
        folder: That of a search, a map, an estimate or a campaign. What they return will do too.
        others: More runs of the same problem, so that the page has at most one of each kind.
        baseline: One earlier run or a list of them, to compare with as `compare` does.
        out: The file to write, by default report.html in `folder`. A campaign's links to a report
            in each job's folder, or if it is written elsewhere, to a folder of them beside it.
    """
    folders = [full_path("the run folder", each) for each in (folder, *others)]
    if not isinstance(baseline, Sequence) or isinstance(baseline, str):
        baseline = [] if baseline is None else [baseline]
    earlier = [full_path("baseline", each) for each in baseline]
    file = output_file(out, folders[0], "report.html")
    if others or earlier or not is_campaign(folders[0]):
        return Report(file, [_write_runs(file, folders, earlier)])
    view = CampaignView(open_campaign(folders[0]), file)
    write_page(file, "campaign.html", campaign=view.campaign, view=view)
    return Report(file, [file, *(_write_runs(page, [job]) for job, page in view.pages.items())])


def _write_runs(file: Path, folders: Sequence[Path], baseline: Sequence[Path] = ()) -> Path:
    return write_page(file, "run.html", evidence=gather(folders, baseline))


def write_page(file: Path, template: str, **values: Any) -> Path:
    page = _environment().get_template(template).render(values)
    with whole_file(file) as draft:
        draft.write_text(xml_text(page), encoding="utf-8")
    return file


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "summary": findings,
        "answers": answers,
        "boundary_words": boundary_summary,
        "title_of": headline.title_of,
        "recurrence_in_words": headline.recurrence_in_words,
        "progress_charts": progress_charts,
        "has_ranges": has_ranges,
        "shades": maps.SHADES,
        "provenance": provenance,
        "counted": counted,
        "scene_width": scene.WIDTH,
        "version": __version__,
    }
    environment.filters |= {
        "shell": lambda word: shlex.quote(str(word)),
        "json": lambda value: json.dumps(value, separators=(",", ":")),
    }
    return environment
