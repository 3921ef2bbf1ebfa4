"""Small scenarios from parts. Cars are 4 m by 2 m, with the centre 1 m ahead of the axle."""

from pathlib import Path

from ast_simulators.openscenario.player import Scenario


def tag(_name, *children, **attributes):
    def text(value):
        return str(value).lower() if isinstance(value, bool) else value

    written = "".join(f' {name}="{text(value)}"' for name, value in attributes.items())
    return "\n".join([f"<{_name}{written}>", *children, f"</{_name}>"])


def nest(names, inner):
    for name in reversed(names.split()):
        inner = tag(name, inner)
    return inner


def _lanes(*ids):
    return [
        tag("lane", tag("width", sOffset=0, a=4, b=0, c=0, d=0), id=i, type="driving") for i in ids
    ]


# Straight along x. The lanes 1, -1 and -2 have their centres at y = 2, -2 and -6.
ROAD = tag(
    "OpenDRIVE",
    tag("header", revMajor=1, revMinor=6),
    tag(
        "road",
        tag("planView", tag("geometry", "<line/>", s=0, x=0, y=0, hdg=0, length=500)),
        tag(
            "lanes",
            tag(
                "laneSection",
                tag("left", *_lanes(1)),
                '<center><lane id="0" type="none"/></center>',
                tag("right", *_lanes(-1, -2)),
                s=0,
            ),
        ),
        id=0,
        length=500,
        junction=-1,
    ),
)


def car(*more, name="car", length=4):
    box = tag("Center", x=1, y=0, z=0), tag("Dimensions", length=length, width=2, height=1)
    limits = tag("Performance", maxSpeed=50, maxAcceleration=5, maxDeceleration=10)
    return tag("Vehicle", *more, tag("BoundingBox", *box), limits, name=name, vehicleCategory="car")


def lane(s, number=-1, **more):
    return tag("LanePosition", roadId=0, laneId=number, s=s, **more)


def teleport(position):
    return nest("PrivateAction TeleportAction Position", position)


def dynamics(name, shape, dimension, value):
    return tag(name, dynamicsShape=shape, dynamicsDimension=dimension, value=value)


def speed(target, shape="step", dimension="time", value=0):
    if "<" not in str(target):
        target = tag("AbsoluteTargetSpeed", value=target)
    parts = (
        dynamics("SpeedActionDynamics", shape, dimension, value),
        tag("SpeedActionTarget", target),
    )
    return nest("PrivateAction LongitudinalAction", tag("SpeedAction", *parts))


def condition(inner, edge="none", delay=0):
    return tag("Condition", inner, name="c", conditionEdge=edge, delay=delay)


def by_value(kind, edge="none", delay=0, **attributes):
    return condition(tag("ByValueCondition", tag(kind, **attributes)), edge, delay)


def by_entity(inner, who="A", rule="any", **options):
    references = [tag("EntityRef", entityRef=each) for each in who]
    triggering = tag("TriggeringEntities", *references, triggeringEntitiesRule=rule)
    return condition(tag("ByEntityCondition", triggering, tag("EntityCondition", inner)), **options)


def at(time, rule="greaterOrEqual", **options):
    return by_value("SimulationTimeCondition", value=time, rule=rule, **options)


def state_of(kind, name, state, **options):
    names = {"storyboardElementType": kind, "storyboardElementRef": name}
    return by_value("StoryboardElementStateCondition", state=state, **names, **options)


def trigger(name, *groups):
    return tag(name, *(tag("ConditionGroup", each) for each in groups))


def event(*actions, when=None, name="e", priority="parallel", **more):
    parts = [tag("Action", each, name=f"{name}{i}") for i, each in enumerate(actions)]
    start = [trigger("StartTrigger", when)] if when else []
    return tag("Event", *parts, *start, name=name, priority=priority, **more)


def act(*events, actors="A", triggers="", runs=1):
    references = [tag("EntityRef", entityRef=each) for each in actors]
    group = tag(
        "ManeuverGroup",
        tag("Actors", *references, selectTriggeringEntities=False),
        tag("Maneuver", *events, name="maneuver"),
        name="group",
        maximumExecutionCount=runs,
    )
    return tag("Act", group, triggers, name="act")


def declared(name, value, kind="double", *groups):
    constraints = [
        tag("ConstraintGroup", *(tag("ValueConstraint", rule=k, value=v) for k, v in each.items()))
        for each in groups
    ]
    return tag("ParameterDeclaration", *constraints, name=name, parameterType=kind, value=value)


def write_scenario(*acts, stop=(), head="", body=None, **init):
    """Unless `init` says otherwise, A is at 10 m with 10 m/s, and B 50 m ahead with 5 m/s."""
    init = {"A": teleport(lane(10)) + speed(10), "B": teleport(lane(60)) + speed(5)} | init
    privates = [
        tag("Private", actions, entityRef=name) for name, actions in init.items() if actions
    ]
    text = tag(
        "OpenSCENARIO",
        tag("FileHeader", revMajor=1, revMinor=3),
        head,
        nest("CatalogLocations VehicleCatalog", tag("Directory", path="catalogs")),
        tag("RoadNetwork", tag("LogicFile", filepath="road.xodr")),
        tag("Entities", *(tag("ScenarioObject", body or car(), name=name) for name in init)),
        tag(
            "Storyboard",
            tag("Init", tag("Actions", *privates)),
            tag("Story", *acts, name="story") if acts else "",
            trigger("StopTrigger", *stop),
        ),
    )
    Path("road.xodr").write_text(ROAD)
    Path("case.xosc").write_text(text, encoding="utf-8")
    return Path("case.xosc")


def start(*acts, **parts):
    return Scenario(write_scenario(*acts, **parts)).start(time_step=0.02)


def until(player, time, name="A"):
    while player.time < time - 1e-9:
        player.step()
    return player.entities[name]


def end_of(*acts, **parts):
    """When the stop trigger fires, or None if not within 12 s."""
    player = start(*acts, **parts)
    while not player.is_over and player.time < 12:
        player.step()
    return player.time if player.is_over else None
