"""Searches a STAC API by place, dates and cloud cover."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin

from geoaqua.core.errors import InputError
from geoaqua.sources.aoi import Area
from geoaqua.sources.period import Period
from geoaqua.sources.remote import fetch_json, is_remote
from geoaqua.sources.sentinel2.product import Product
from geoaqua.sources.sentinel2.stac_items import Json, items_in, read_item

CATALOGS = {
    "earth-search": "https://earth-search.aws.element84.com/v1",
    "planetary-computer": "https://planetarycomputer.microsoft.com/api/stac/v1",
    "cdse": "https://stac.dataspace.copernicus.eu/v1",
}
DEFAULT_CATALOG = "earth-search"
DEFAULT_COLLECTION = "sentinel-2-l2a"
DEFAULT_MAX_CLOUD = 60.0
MAX_ITEMS = 2000
_PAGE_SIZE = 100


def checked_url(catalog: str, max_cloud: float) -> str:
    """The catalog's address, once the settings of a search are found usable."""
    url = CATALOGS.get(catalog.lower().replace("_", "-").replace(" ", "-"), catalog).rstrip("/")
    if not is_remote(url):
        raise InputError(
            f"catalog {catalog}: unknown. Give {', '.join(CATALOGS)} or a STAC API's URL."
        )
    if not 0 <= max_cloud <= 100:
        raise InputError(f"max-cloud {max_cloud:g}: give a percentage, from 0 to 100.")
    return url


def search(
    area: Area, period: Period, catalog: str, collection: str, max_cloud: float
) -> list[Product]:
    url, found = checked_url(catalog, max_cloud), {}
    for box in area.boxes():
        request = {
            "collections": [collection],
            "bbox": list(box),
            "datetime": f"{period.first}T00:00:00Z/{period.last}T23:59:59.999Z",
            "query": {"eo:cloud_cover": {"lte": max_cloud}},
            "limit": _PAGE_SIZE,
        }
        for item in _pages(f"{url}/search", request):
            # A server may ignore the query extension.
            if (item.get("properties", {}).get("eo:cloud_cover") or 0) <= max_cloud:
                found[item.get("id")] = item
    if not found:
        raise InputError(
            f"{url}: no {collection} scene of that area from {period} has at most {max_cloud:g}% "
            "cloud. Widen --dates, or raise --max-cloud."
        )
    return [read_item(item, f"{url}/search", catalog=url) for item in found.values()]


def _pages(url: str, request: Json) -> Iterator[Json]:
    body: Json | None = request
    asked: list[tuple[str, Any]] = []
    count = 0
    while (url, body) not in asked:
        asked.append((url, body))
        page = fetch_json(url, body)
        if not isinstance(page, dict) or "features" not in page:
            raise InputError(f"{url}: the answer is not a STAC search result. Check --catalog.")
        items = items_in(page)
        count += len(items)
        if max(count, len(asked)) > MAX_ITEMS:
            raise InputError(
                f"{url}: over the limit of {MAX_ITEMS:,} scenes. Narrow --aoi or --dates."
            )
        yield from items
        link = next((link for link in page.get("links", []) if link.get("rel") == "next"), None)
        if not link or not items:
            return
        url, body = urljoin(url, link["href"]), None
        if link.get("method", "GET").upper() == "POST":
            body = (request if link.get("merge") else {}) | link.get("body", {})
    raise InputError(f"{url}: its pages go round in a circle, so the list of scenes is not whole.")
