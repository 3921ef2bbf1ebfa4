"""Small OpenDRIVE files, written by the tests."""

from math import pi
from pathlib import Path


def geometry(shape, length, s=0, x=0, y=0, hdg=0):
    return f'<geometry s="{s}" x="{x}" y="{y}" hdg="{hdg}" length="{length}">{shape}</geometry>\n'


def lane(number, a=4, b=0, c=0, before=None, after=None, kind="driving"):
    ends = (("predecessor", before), ("successor", after))
    links = "".join(f'<{tag} id="{other}"/>' for tag, other in ends if other)
    width = f'<width sOffset="0" a="{a}" b="{b}" c="{c}" d="0"/>'
    return f'<lane id="{number}" type="{kind}"><link>{links}</link>{width}</lane>'


def section(left, right, s=0):
    return f'<laneSection s="{s}"><left>{left}</left><right>{right}</right></laneSection>\n'


TWO_WAY = section(lane(1), lane(-1) + lane(-2))


def road(plan, length, lanes=TWO_WAY, name=0, more="", attributes='junction="-1"'):
    return (
        f'<road id="{name}" length="{length}" {attributes}>\n{more}\n'
        f"<planView>{plan}</planView><lanes>{lanes}</lanes></road>\n"
    )


def straight(length=100, **options):
    return road(geometry("<line/>", length), length, **options)


def bend(radius=50, length=100, **options):
    return road(geometry(f'<arc curvature="{1 / radius}"/>', length), length, **options)


def junction():
    """West runs east to (100, 0). Beyond, east runs on, and north runs south to (110, 10)."""

    def through(name, shape, length, goal, contact, flip):
        ends = '<predecessor elementType="road" elementId="west" contactPoint="end"/>'
        ends += f'<successor elementType="road" elementId="{goal}" contactPoint="{contact}"/>'
        lanes = section(lane(1, before=1, after=flip), lane(-1, before=-1, after=-flip))
        plan = geometry(shape, length, x=100)
        return road(plan, length, lanes, name, f"<link>{ends}</link>", 'junction="j"')

    def arm(name, end, **start):
        link = f'<link><{end} elementType="junction" elementId="j"/></link>'
        return road(geometry("<line/>", 100, **start), 100, section(lane(1), lane(-1)), name, link)

    connections = "".join(
        f'<connection id="{each}" incomingRoad="west" connectingRoad="{each}" contactPoint="start">'
        '<laneLink from="-1" to="-1"/></connection>'
        for each in ("turn", "across")
    )
    return (
        arm("west", "successor")
        + arm("east", "predecessor", x=120)
        + arm("north", "successor", x=110, y=110, hdg=-pi / 2)
        + through("turn", '<arc curvature="0.1"/>', 5 * pi, "north", "end", -1)
        + through("across", "<line/>", 20, "east", "start", 1)
        + f'<junction id="j">{connections}</junction>'
    )


def write_roads(roads, name="road.xodr"):
    Path(name).write_text(f'<OpenDRIVE><header revMajor="1" revMinor="7"/>\n{roads}</OpenDRIVE>')
    return Path(name).absolute()
