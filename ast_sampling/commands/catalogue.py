"""Lists what is installed."""

from typing import Annotated, get_args

from ..core.choices import one_of
from ..core.errors import headline
from ..core.flags import Argument
from ..core.plugins import Kind, load_plugin, plugin_names

KINDS: dict[str, Kind] = {f"{kind}s": kind for kind in get_args(Kind)}


def available(kind: str) -> dict[str, str]:
    """What is installed of one `kind`, as a mapping from names to summaries.

        assert "auto" in available("solvers")

    Args:
        kind: "problems", "simulators", "laws", "rewards" or "solvers".
    """
    singular = KINDS[one_of("kind", kind, KINDS)]
    return {name: _summary(singular, name) for name in plugin_names(singular)}


def _summary(kind: Kind, name: str) -> str:
    try:
        return (load_plugin(kind, name).__doc__ or "").strip().partition("\n")[0]
    except Exception as error:  # one broken plug-in must not hide the rest
        return f"Cannot be loaded: {headline(error)}"


class Listing(dict[str, dict[str, str]]):
    """What `available` gives, by kind."""

    exit_status = 0

    def to_dict(self) -> dict[str, dict[str, str]]:
        return dict(self)

    def __str__(self) -> str:
        return "\n\n".join(
            "\n".join([f"{kind}:", *(f"  {name:18}{summary}" for name, summary in names.items())])
            for kind, names in self.items()
        )


def listing(
    kind: Annotated[str | None, Argument("KIND", "list only these, such as solvers")] = None,
) -> Listing:
    return Listing({each: available(each) for each in ([kind] if kind else KINDS)})
