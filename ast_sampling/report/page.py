"""The function behind `ast-sampling report`."""

import functools
import html
import json
import shlex
from pathlib import Path
from typing import Annotated, Any

import jinja2

from .. import __version__
from ..campaigns.result import is_campaign, open_campaign
from ..core.flags import Argument, Flag
from ..core.wording import counted
from ..results import findings
from ..results.folders import full_path
from . import provenance, scene
from .campaign import CampaignView
from .files import Location, Written, output_file, whole_file
from .kinds import open_any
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
    *,
    out: Annotated[
        Location | None, Flag("DIR", "the file to write (default: DIR/report.html)")
    ] = None,
) -> Report:
    """Write one HTML file about the run or the campaign in `folder`. This runs no code from it.

        write_report("runs/first", out="first.html")

    Args:
        out: The file to write, by default report.html in `folder`. A campaign's links to a report
            in each job's folder, or if it is written elsewhere, to a folder of them beside it.
    """
    folder = full_path("the run folder", folder)
    file = output_file(out, folder, "report.html")
    if not is_campaign(folder):
        return Report(file, [_write_run(folder, file)])
    view = CampaignView(open_campaign(folder), file)
    write_page(file, "campaign.html", campaign=view.campaign, view=view)
    return Report(file, [file, *(_write_run(job, page) for job, page in view.pages.items())])


def _write_run(folder: Path, file: Path) -> Path:
    kind, found = open_any(folder)
    return write_page(file, kind.template, **kind.values(found))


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
