"""Copies of the example scenario, and variation files for it."""

import shutil

from helpers import ROOT


def copy_example(folder):
    return shutil.copytree(ROOT / "examples/cut_in", folder / "cut_in")


def edit(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new))


def write_variation(folder, *distributions, family="Deterministic", name="varied.xosc"):
    runs = ' numberOfTestRuns="10"' * (family == "Stochastic")
    body = "\n".join(distributions)
    (folder / name).write_text(
        '<OpenSCENARIO><FileHeader revMajor="1" revMinor="3"/><ParameterValueDistribution>\n'
        f'<ScenarioFile filepath="cut_in.xosc"/><{family}{runs}>\n{body}\n</{family}>'
        "</ParameterValueDistribution></OpenSCENARIO>"
    )
    return folder / name


def span(low, high):
    return f'<Range lowerLimit="{low}" upperLimit="{high}"/>'


def single(name, inner):
    tag = "DeterministicSingleParameterDistribution"
    return f'<{tag} parameterName="{name}">{inner}</{tag}>'


def stepped(name, low, high, step):
    inner = f'<DistributionRange stepWidth="{step}">{span(low, high)}</DistributionRange>'
    return single(name, inner)


def listed(name, *values):
    elements = "".join(f'<Element value="{each}"/>' for each in values)
    return single(name, f"<DistributionSet>{elements}</DistributionSet>")


def value_sets(*sets):
    def assignments(values):
        return "".join(f'<ParameterAssignment parameterRef="{k}" value="{v}"/>' for k, v in values)

    inner = "".join(
        f"<ParameterValueSet>{assignments(it.items())}</ParameterValueSet>" for it in sets
    )
    tag = "DeterministicMultiParameterDistribution"
    return f"<{tag}><ValueSetDistribution>{inner}</ValueSetDistribution></{tag}>"


def stochastic(name, inner):
    return f'<StochasticDistribution parameterName="{name}">{inner}</StochasticDistribution>'
