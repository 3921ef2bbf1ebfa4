"""A run's findings as HTML, for a notebook's cell."""

from collections.abc import Iterable
from html import escape

from .caveats import caveats_of
from .findings import failure_row, figures_of, headline_of
from .headline import title_of
from .incident import what_happened
from .run_data import RunData

_COLOURS = {"bad": "#c2321f", "unsure": "#d99a00", "clear": "#1d8a9e"}
_MOST_FAILURES = 5


def result_html(result: RunData) -> str:
    tone, headline = headline_of(result)
    best = result.best
    told = [what_happened(best, result), f"It is the {title_of(result)}."] if best else []
    causes = [error.message[:300] for error in result.saved_errors.values()]
    remarks = [*told, *caveats_of(result), *(f"The first error: {each}" for each in causes[:1])]
    failures = [failure_row(each, result) for each in result.best_failures[:_MOST_FAILURES]]
    saved = "Nothing is saved. Pass out= to keep a run."
    if result.folder is not None:
        saved = f"Saved. For the full report: ast_sampling.write_report({str(result.folder)!r})"
    return (
        # The classes keep MathJax from reading a user's dollar signs as mathematics.
        '<div class="tex2jax_ignore mathjax_ignore" '
        f'style="border-left: 4px solid {_COLOURS[tone]}; padding-left: 1em">'
        + _each("h4", [f"{result.problem['name']}: {headline}"])
        + _each("p", remarks)
        + _table([figures_of(result)])
        + _table(failures)
        + _each("small", [saved])
        + "</div>"
    )


def _table(rows: list[dict[str, str]]) -> str:
    if not rows:
        return ""
    body = "".join(f"<tr>{_each('td', row.values())}</tr>" for row in rows)
    head = f"<thead><tr>{_each('th', rows[0])}</tr></thead>"
    return f'<table cellpadding="5" style="text-align: right">{head}<tbody>{body}</tbody></table>'


def _each(tag: str, texts: Iterable[str]) -> str:
    markup = "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
    return markup.encode(errors="replace").decode()  # a file's name may not be Unicode
