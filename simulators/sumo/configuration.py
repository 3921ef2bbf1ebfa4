"""Reads a .sumocfg as SUMO does, and finds every file that SUMO will read for it."""

import contextlib
import gzip
import os
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers import expat

from ast_sampling import InputError

# The options that name input, with the other names that SUMO knows them by.
_INPUTS = re.compile(
    r"n|net|net-file|r|routes|route-files|a|additional|additional-files|w|weights|weight-files"
    r"|load-state|astar\.(all|landmark)-distances|device\.fcd-replay\.files?|.*\.input-file"
    r"|phemlight-path"
)
# The elements whose attribute names a further input, from the folder of their own file.
_REFERENCES = {"include": "href", "variableSpeedSign": "file", "calibrator": "file"}
_VARIABLE = re.compile(r"\$\{(.+?)\}")
_HOME = re.compile(r"(?<![^,])~")
_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


class Configuration:
    """The options of a .sumocfg, and the values of the environment variables that they use."""

    def __init__(self, path: Path, environment: Mapping[str, str]) -> None:
        self.path = path
        try:
            elements = ElementTree.fromstring(_xml_of(path)).iter()
        except OSError as error:
            raise InputError(
                f"cannot read {path}: {error.strerror}. In a problem file, write "
                'config = { path = "..." } for a path from that file'
            ) from None
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InputError(f"{path.name} is not valid XML: {error}") from None
        written = {
            each.tag: _HOME.sub("${HOME}", value)
            for each in elements
            if (value := (each.get("value") or each.get("v") or each.text or "").strip())
        }
        if not written.keys() & {"net-file", "net", "n"}:
            raise InputError(f"{path.name} names no net-file. Is it a .sumocfg?")
        self.variables = {
            name: environment.get(name, "")
            for value in written.values()
            for name in _VARIABLE.findall(value)
        }
        self.options = {
            option: _VARIABLE.sub(lambda match: self.variables[match[1]], value)
            for option, value in written.items()
        }
        # An input counts by its content, wherever it lies, and an output changes nothing.
        self.set_by_variables = {
            option: value
            for option, value in self.options.items()
            if value != written[option] and not _INPUTS.fullmatch(option) and not _is_output(option)
        }

    def is_on(self, option: str) -> bool:
        return self.options.get(option, "0").lower() not in ("0", "no", "false", "off", "-", "f")

    def files(self) -> list[Path]:
        """The configuration, the inputs that it names, and those that they name."""
        files = [self.path]
        for option, value in self.options.items():
            for name in value.split(",") if value and _INPUTS.fullmatch(option) else ():
                path = self.path.parent / unquote(name.strip())
                is_folder = option == "phemlight-path"
                files += sorted(path.rglob("*")) if is_folder else [path]
        known = set(map(os.path.realpath, files))
        for file in files:  # which grows
            for named in _named_in(file):
                if (real := os.path.realpath(named)) not in known:
                    known.add(real)
                    files.append(named)
        return [file for file in files if file.is_file()]


def _is_output(option: str) -> bool:
    return bool(re.search(r"output(-prefix|-suffix)?$|(^|-)log$|^log-file$", option))


def _xml_of(path: Path) -> bytes | str:
    """Unzipped, and decoded if it declares an encoding, since expat knows only a few."""
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = gzip.decompress(content)
    declared = _ENCODING.match(content)
    return content.decode(declared[1].decode(), "replace") if declared else content


def _named_in(file: Path) -> list[Path]:
    named = []

    def note(element: str, attributes: Mapping[str, str]) -> None:
        if element in _REFERENCES and (name := attributes.get(_REFERENCES[element])):
            named.append(file.parent / name)
        elif "edgesFile" in attributes:  # SUMO looks for this one in the working directory
            named.append(Path(attributes["edgesFile"]))

    parser = expat.ParserCreate()
    parser.StartElementHandler = note
    # Not every input is XML, and SUMO will say what is wrong with one that is missing or broken.
    with contextlib.suppress(OSError, EOFError, zlib.error, LookupError, expat.ExpatError):
        parser.Parse(_xml_of(file), True)
    return named
