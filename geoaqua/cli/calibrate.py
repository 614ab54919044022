import re
from pathlib import Path
from typing import Annotated, Any

import typer

from geoaqua.core.errors import InputError, OutputError


def calibrate(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The camera file to write.")
    ],
    points: Annotated[
        Path | None,
        typer.Argument(metavar="[POINTS]", help="A table of u, v and x, y, z or lon, lat, z."),
    ] = None,
    corners: Annotated[
        str | None,
        typer.Option(metavar='"U,V U,V U,V U,V"', help="Or a rectangle's corners, in order."),
    ] = None,
    rectangle: Annotated[
        str | None, typer.Option(metavar="AxB", help="Its first and second side in metres: 20x10.")
    ] = None,
    camera: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The lens. Without one, the focal length is fitted too."),
    ] = None,
    image: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A photo or video, for its size and lens.")
    ] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="Or the size: 1920x1080.")] = None,
    crs: Annotated[
        str | None, typer.Option(metavar="EPSG:N", help="That of the points' positions.")
    ] = None,
    water_level: Annotated[
        float | None, typer.Option(metavar="METRES", help="The z of points that have none.")
    ] = None,
    pixel_origin: Annotated[
        int, typer.Option(min=0, max=1, help="The number of the first pixel: 1 from MATLAB.")
    ] = 0,
    keep_position: Annotated[
        bool, typer.Option("--keep-position", help="Fit only the angles, at the camera's position.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file.")] = False,
) -> None:
    """Fit a camera to control points, or to a rectangle on the water, and report the residuals."""
    from geoaqua.camera import calibration
    from geoaqua.camera.camera import camera_of
    from geoaqua.sources.footage import camera_for

    if (points is None) == (corners is None) or (corners is None) != (rectangle is None):
        raise InputError("give either a table of points, or --corners with --rectangle.")
    if output.exists() and not overwrite:
        raise OutputError(f"{output}: exists. Replace it with --overwrite, or choose another name.")
    known = camera_of(camera)
    if image:
        known = camera_for(image, known)
    elif known.cameras:
        raise InputError(f"{camera}: holds several cameras. Choose one by its frame, with --image.")
    changes: dict[str, Any] = {"crs": crs, "water_level": water_level}
    known = known.updated(changes | {"size": size and _numbers(size, 2, "size")}, "options")
    if points:
        fitted = calibration.calibrate(
            points, known, pixel_origin=pixel_origin, keep_position=keep_position
        )
    else:
        values = [one - pixel_origin for one in _numbers(str(corners), 8, "corners")]
        first, second = _numbers(str(rectangle), 2, "rectangle")
        pixels = list(zip(values[::2], values[1::2], strict=True))
        fitted = calibration.calibrate_rectangle(pixels, (first, second), known)
    fitted.camera.save(output)
    typer.echo((fitted.residuals.round(2) + 0).reset_index().to_string(index=False))
    typer.echo(f"{len(fitted.residuals)} points, {fitted.rms_px:.2f} px RMS\n  wrote {output}")


def _numbers(typed: str, count: int, option: str) -> list[float]:
    found = re.findall(r"-?\d+(?:\.\d+)?", typed)
    if len(found) != count:
        raise InputError(f"{option} {typed}: give {count} numbers, with a point for decimals.")
    return list(map(float, found))
