"""Fills the report's template."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Any

import jinja2

from geoaqua import __version__
from geoaqua.core.files import cache_folder
from geoaqua.products.contents import FolderContents
from geoaqua.products.holdings import days
from geoaqua.products.report import charts
from geoaqua.products.report.analyses import analysis_maps, is_outdated
from geoaqua.products.report.maps import css
from geoaqua.products.report.recordings import coverage_columns, recording_sections
from geoaqua.products.report.scenes import area_text, model_sections, thumbnails

STATE_VERSION = 1
_STATE = re.compile(rb'<script id="state" type="application/json">(.*?)</script>')


def report_page(contents: FolderContents, title: str, failures: dict[str, Any]) -> bytes:
    """`failures` gives the `message` and the `time` of each input that failed."""
    models = {
        (model["card"]["mlm:name"], model["sha256"]): model
        for holding in contents.holdings
        for model in holding.models
    }
    page = _template().render(
        title=title,
        contents=contents,
        sections=model_sections(contents),
        thumbnails=thumbnails(contents),
        recordings=recording_sections(contents),
        analysis_maps=analysis_maps(contents),
        models=list(models.values()),
        failures=failures,
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        state={"version": STATE_VERSION, "failures": failures, "digests": contents.digests},
    )
    return page.encode(errors="replace")


def state_in(page: bytes) -> dict[str, Any]:
    """What a report keeps for the next one: its `failures`, and the `digests` of the results."""
    state = json.loads(found[1]) if (found := _STATE.search(page)) else {}
    return state if state.get("version") == STATE_VERSION else {"failures": {}, "digests": {}}


def cell(value: Any, column: str = "") -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, int):
        return f"{value:,}"
    if column.endswith("_percent"):
        return f"{value:.0f}"
    return f"{value:+,.2f}" if "change_" in column and round(value, 2) else f"{abs(value):,.2f}"


def _percent(share: float) -> str:
    return f"{100 * share:.1f}%" if share >= 0.001 or not share else "under 0.1%"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "cell": cell,
        "percent": _percent,
        "area": area_text,
        "km2": lambda area: f"{area / 1e6:,.{1 if area >= 1e6 else 3}f}",
        "days": days,
        "css": css,
        "coverage_columns": coverage_columns,
    }
    environment.globals |= {"version": __version__, "plot": (charts.WIDTH, charts.HEIGHT)}
    environment.globals["is_outdated"] = is_outdated
    with suppress(OSError):  # Compiling them takes longer than a small folder's report.
        (folder := cache_folder() / "templates").mkdir(parents=True, exist_ok=True)
        environment.bytecode_cache = jinja2.FileSystemBytecodeCache(str(folder))
        environment.get_template("figures.html")
        environment.get_template("report.html")
    environment.bytecode_cache = None
    return environment.get_template("report.html")
