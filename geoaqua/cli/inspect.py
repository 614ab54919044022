import json
from collections.abc import Iterator
from typing import Any

import typer

from geoaqua.cli import options
from geoaqua.cli.display import for_each_input
from geoaqua.workflow.settings import InspectSettings


@options.with_settings
def inspect(
    settings: InspectSettings, inputs: options.Scenes = None, as_json: options.Json = False
) -> None:
    """Show how an input will be read, and why."""
    from geoaqua.workflow import inspection
    from geoaqua.workflow.selection import Selection

    scenes = Selection(inputs or [], settings).scenes([])

    def report_on(name: str) -> None:
        report = inspection.inspect(scenes[name].open(), settings.model or inspection.DEFAULT_MODEL)
        if as_json:
            typer.echo(json.dumps(report, indent=2, ensure_ascii=False))
            return
        for label, text in _lines(report):
            typer.echo(f"{label:<13}{text}")

    for_each_input(scenes, report_on)


def _lines(report: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "input", report["source"]
    yield "acquired", report.get("acquired", "unknown")
    size = report["pixel_size_m"]
    metres = f"{size[1]:.4g} x {size[0]:.4g} m" if size else "unknown size (give --pixel-size)"
    yield "grid", f"{report['shape'][1]} x {report['shape'][0]} pixels of {metres}"
    yield "CRS", "{name} {code}".format(**report["crs"]) if report["crs"] else "none"
    yield "bands", f"{', '.join(report['bands'])} (names: {report['band_names_from']})"
    alike: dict[tuple[str, str], list[str]] = {}
    for name, band in report["bands"].items():
        if band:
            alike.setdefault((_formula(band), band["why"]), []).append(name)
    for (formula, why), names in alike.items():
        yield "reflectance", formula + (f" for {', '.join(names)}" if len(alike) > 1 else "")
        yield "", why
    for item in report["items"]:
        yield (
            "item",
            f"{item['name']}, {item['acquired']}, cloud from {item['cloud_from'] or 'nothing'}",
        )
        yield "", f"{_formula(item)} ({item['why']})" if "why" in item else "a composite"
    if not report["items"]:
        yield (
            "cloud",
            f"masked from {report['cloud_from']}" if "cloud_from" in report else "not masked",
        )
    for name, use in report["models"].items():
        if "refused" in use:
            yield "model", f"{name} cannot run. {use['refused']}"
            continue
        height, width = use["shape"]
        resampled = "" if use["shape"] == report["shape"] else f", resampled to {width} x {height}"
        yield (
            "model",
            f"{name} takes {', '.join(use['bands'])}{resampled}, in {use['windows']:,} window(s)",
        )


def _formula(scaling: dict[str, Any]) -> str:
    scale, offset = scaling["source_scale"], scaling["source_offset"]
    return f"value x {scale:g} {'-' if offset < 0 else '+'} {abs(offset):g}"
