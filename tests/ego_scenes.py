"""Small scenarios on one road, whose outcomes can be worked out by hand.

A car is 4 m by 2 m, and reaches 3 m ahead of its rear axle. Lanes -1, -2 and -3 are 3.5 m wide.
"""

import numpy as np

NOTHING = np.zeros(0)


def car(name, height=1.5, controller=""):
    axle = 'maxSteering="0.5" wheelDiameter="0.6" trackWidth="1.6" positionZ="0.3"'
    return f"""<ScenarioObject name="{name}"><Vehicle name="car" vehicleCategory="car">
    <BoundingBox><Center x="1" y="0" z="0.7"/><Dimensions length="4" width="2" height="{height}"/>
    </BoundingBox><Performance maxSpeed="70" maxAcceleration="4" maxDeceleration="8"/>
    <Axles><FrontAxle {axle} positionX="2.5"/><RearAxle {axle} positionX="0"/></Axles>
    </Vehicle>{controller}</ScenarioObject>"""


def walker(name):
    return f"""<ScenarioObject name="{name}"><Pedestrian name="p" mass="30" pedestrianCategory="pedestrian">
    <BoundingBox><Center x="0" y="0" z="0.5"/><Dimensions length="0.4" width="0.4" height="1.1"/>
    </BoundingBox></Pedestrian></ScenarioObject>"""  # noqa: E501


def speed(value, rate=None):
    shape = (
        '"step" dynamicsDimension="time"' if rate is None else '"linear" dynamicsDimension="rate"'
    )
    return f"""<PrivateAction><LongitudinalAction><SpeedAction>
    <SpeedActionDynamics dynamicsShape={shape} value="{rate or 0}"/>
    <SpeedActionTarget><AbsoluteTargetSpeed value="{value}"/></SpeedActionTarget>
    </SpeedAction></LongitudinalAction></PrivateAction>"""


def lane_change(lane, seconds):
    return f"""<PrivateAction><LateralAction><LaneChangeAction>
    <LaneChangeActionDynamics dynamicsShape="linear" dynamicsDimension="time" value="{seconds}"/>
    <LaneChangeTarget><AbsoluteTargetLane value="{lane}"/></LaneChangeTarget>
    </LaneChangeAction></LateralAction></PrivateAction>"""


ACTIVATE = """<PrivateAction><ControllerAction>
<ActivateControllerAction lateral="true" longitudinal="true"/></ControllerAction></PrivateAction>"""


def put(name, s, pace, lane=-2, offset=0, heading=0, rate=None):
    return f"""<Private entityRef="{name}"><PrivateAction><TeleportAction><Position>
    <LanePosition roadId="0" laneId="{lane}" s="{s}" offset="{offset}">
    <Orientation type="relative" h="{heading}"/></LanePosition>
    </Position></TeleportAction></PrivateAction>{speed(pace, rate)}</Private>"""


def after(seconds):
    return f"""<ConditionGroup><Condition name="c" delay="0" conditionEdge="none"><ByValueCondition>
    <SimulationTimeCondition value="{seconds}" rule="greaterOrEqual"/>
    </ByValueCondition></Condition></ConditionGroup>"""


def event(name, seconds, action):
    return f"""<Story name="{name}{seconds}"><Act name="a">
    <ManeuverGroup name="g" maximumExecutionCount="1">
    <Actors selectTriggeringEntities="false"><EntityRef entityRef="{name}"/></Actors>
    <Maneuver name="m"><Event name="e" priority="parallel"><Action name="x">{action}</Action>
    <StartTrigger>{after(seconds)}</StartTrigger></Event></Maneuver></ManeuverGroup></Act></Story>"""


def crossing(name, x, y, pace):
    """Walks to the left, across the road."""

    def vertex(north):
        position = f'<WorldPosition x="{x}" y="{north}" h="1.5707963"/>'
        return f"<Vertex><Position>{position}</Position></Vertex>"

    return f"""<Private entityRef="{name}"><PrivateAction><RoutingAction><FollowTrajectoryAction>
    <TrajectoryRef><Trajectory name="t" closed="false"><Shape><Polyline>{vertex(y)}{vertex(30)}
    </Polyline></Shape></Trajectory></TrajectoryRef><TimeReference><None/></TimeReference>
    <TrajectoryFollowingMode followingMode="position"/>
    </FollowTrajectoryAction></RoutingAction></PrivateAction>{speed(pace)}</Private>"""


def write_scene(folder, entities, places, stories="", stop=10, curvature=0, parameters=""):
    width = '<width sOffset="0" a="3.5" b="0" c="0" d="0"/>'
    lanes = "".join(f'<lane id="{-n}" type="driving">{width}</lane>' for n in (1, 2, 3))
    shape = f'<arc curvature="{curvature}"/>' if curvature else "<line/>"
    (folder / "road.xodr").write_text(
        f"""<OpenDRIVE><header revMajor="1" revMinor="6"/><road id="0" length="600" junction="-1">
        <planView><geometry s="0" x="0" y="0" hdg="0" length="600">{shape}</geometry></planView>
        <lanes><laneSection s="0"><center><lane id="0" type="none"/></center><right>{lanes}</right>
        </laneSection></lanes></road></OpenDRIVE>"""
    )
    (folder / "scene.xosc").write_text(
        f"""<OpenSCENARIO><FileHeader revMajor="1" revMinor="2"/>
        <ParameterDeclarations>{parameters}</ParameterDeclarations><CatalogLocations/>
        <RoadNetwork><LogicFile filepath="road.xodr"/></RoadNetwork><Entities>{entities}</Entities>
        <Storyboard><Init><Actions>{places}</Actions></Init>{stories}
        <StopTrigger>{after(stop)}</StopTrigger></Storyboard></OpenSCENARIO>"""
    )
    return folder / "scene.xosc"


def two_cars(folder, gap, pace=0, own=15, lane=-2, **more):
    """The other car's rear is `gap` ahead of the ego's front."""
    places = put("Ego", 50, own) + put("Other", 54 + gap, pace, lane)
    return write_scene(folder, car("Ego") + car("Other"), places, **more)


def play(simulator, steps=None, state=NOTHING, **channels):
    """The failure index and the trace, with each channel held steady or given by step."""
    simulator.check_channels(list(channels), simulator.get_parameters()["initial_state"] or ())
    actions = np.zeros((steps or simulator.horizon(), len(channels)))
    for column, values in enumerate(channels.values()):
        actions[:, column] = values
    return simulator.simulate(actions, np.array(state, float))


def coast(view):
    return 0.0
