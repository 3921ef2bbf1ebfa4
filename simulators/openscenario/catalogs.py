"""Finding the entry that a catalog reference names."""

from pathlib import Path

from .document import Element, Scope, beside, read
from .order import without_late_orientations


class Catalogs:
    """The catalogs in the folders that a scenario lists. Each folder is read once."""

    def __init__(self, scenario: Element) -> None:
        self._locations = [
            kind.child("Directory")
            for group in scenario.children("CatalogLocations")
            for kind in group.children()
        ]
        self._folders: dict[str, list[Element]] = {}
        self.files: list[Path] = []

    def entry(self, reference: Element, scope: Scope) -> Element:
        """The entry as it is written. `scope` is the scenario's, for the folders' paths."""
        catalog, name = reference.text("catalogName"), reference.text("entryName")
        locations = [each.within(scope) for each in self._locations]
        known = [each for location in locations for each in self._catalogs_in(location)]
        # Some players go by the file's name, and files written for them rely on it.
        named = [each for each in known if each.attributes.get("name") == catalog] or [
            each for each in known if each.file.stem == catalog
        ]
        if not named:
            folders = [beside(each, "path") for each in locations]
            places = ", ".join(f"{each}{'' if each.is_dir() else ' (missing)'}" for each in folders)
            reference.refuse(
                f"names the catalog {catalog}, which is not in any folder of <CatalogLocations>: "
                f"{places or 'none is listed'}"
            )
        entries = [entry for each in named for entry in each.written]
        found = [entry for entry in entries if entry.attributes.get("name") == name]
        if not found:
            names = ", ".join(entry.attributes.get("name", "") for entry in entries)
            reference.refuse(f"names the entry {name}, but {named[0].file} has only: {names}")
        for other in found[1:]:
            if other.line != found[0].line or not other.file.samefile(found[0].file):
                reference.refuse(
                    f"names {name}, which is both at {found[0].where} and {other.where}"
                )
        return found[0]

    def _catalogs_in(self, location: Element) -> list[Element]:
        if (path := location.text("path")) not in self._folders:
            files = sorted(beside(location, "path").glob("[!.]*.[xX][oO][sS][cC]"))
            roots = [without_late_orientations(read(file, "catalog")) for file in files]
            self._folders[path] = [each for root in roots for each in root.children("Catalog")]
            self.files += [each.file for each in self._folders[path]]
        return self._folders[path]
