"""The HTML report, and the short form that a notebook shows. The templates escape all text."""

import functools
from typing import Any

from offeval.inference import Finding
from offeval.report import charts, wording
from offeval.report.records import Results

SIGNATURE = b'<meta name="generator" content="offeval">'


def page(results: Results) -> str:
    """One file, with no script, that asks nothing of the network."""
    leader = results.ranking[0]
    has_rivals = len(results.estimates) > 1 and results.estimates[leader].trusted
    return _render(
        "page.html",
        results,
        leader=wording.label(leader),
        leads=charts.differences(results, against=leader) if has_rivals else None,
        estimators=charts.estimators(results) if results.others else None,
        other_doubts=_other_doubts(results),
        support=charts.support(results),
        weights=charts.weights(results),
    )


def notebook_html(results: Results) -> str:
    estimators = charts.estimators(results) if results.others else None
    return _render("notebook.html", results, estimators=estimators)


def _other_doubts(results: Results) -> list[tuple[str, Finding]]:
    return [
        (f"{name}, by {estimator}", finding)
        for name in results.ranking
        for estimator, estimates in results.others.items()
        for finding in estimates[name].findings
        if finding.blocks_trust
    ]


def _render(template: str, results: Results, **parts: Any) -> str:
    shared = {
        "results": results,
        "run": results.run,
        "estimator": next(iter(results.estimates.values())).estimator,
        "conclusion": wording.conclusion(results),
        "meaning": wording.meaning(results.run),
        "level": wording.percent(results.logging_policy.level),
        "findings": wording.grouped_findings(results),
        "values": charts.values(results),
        "gains": charts.differences(results),
    }
    return _templates().get_template(template).render(**shared, **parts)


@functools.cache
def _templates() -> Any:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("offeval.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"label": wording.label, "count": "{:,}".format, "share": "{:.2%}".format}
    return templates
