"""An output folder, read once for both its report and its project."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from geoaqua.core.errors import GeoaquaError
from geoaqua.products.digests import DOUBTS, Doubt, RecordingDigest, SceneDigest, digest
from geoaqua.products.holdings import Holding, find_holdings, reading

ANALYSES = ("change", "zones", "sites")


@dataclass
class FolderContents:
    folder: Path
    scenes: dict[Holding, SceneDigest] = field(default_factory=dict)
    recordings: dict[Holding, RecordingDigest] = field(default_factory=dict)
    analyses: list[Holding] = field(default_factory=list)
    composites: list[Holding] = field(default_factory=list)
    others: list[Holding] = field(default_factory=list)  # only listed, as merged.gpkg is
    # By NAME: why a result is left out, wholly or in part.
    unreadable: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, known: dict[str, Any]) -> Self:
        """`known` holds the `digests` of an earlier reading, which spare the unchanged files."""
        holdings, unreadable = find_holdings(folder)
        contents = cls(folder, unreadable=unreadable)
        for holding in holdings:
            with contents.tolerating(holding):
                if holding.kind in ANALYSES:
                    contents.analyses.append(holding)
                elif holding.kind == "imagery":
                    contents.composites.append(holding)
                elif holding.kind == "scene":
                    found = known.get(holding.stamp) or digest(holding)
                    contents.scenes[holding] = SceneDigest.model_validate(found)
                elif holding.kind == "frames":
                    found = known.get(holding.stamp) or digest(holding)
                    contents.recordings[holding] = RecordingDigest.model_validate(found)
                else:
                    contents.others.append(holding)
        return contents

    @property
    def holdings(self) -> list[Holding]:
        return [*self.scenes, *self.recordings, *self.analyses, *self.composites]

    @property
    def doubts(self) -> list[tuple[Holding, Doubt]]:
        """Of all scenes, the least certain first, but specks last."""
        found = [(scene, doubt) for scene, one in self.scenes.items() for doubt in one.doubts]
        return sorted(found, key=lambda pair: (pair[1].is_speck, pair[1].confidence))

    @property
    def digests(self) -> dict[str, Any]:
        kept = {id(doubt) for _, doubt in self.doubts[: 10 * DOUBTS]}
        scenes = {
            scene: one.model_copy(update={"doubts": [d for d in one.doubts if id(d) in kept]})
            for scene, one in self.scenes.items()
        }
        pairs = [*scenes.items(), *self.recordings.items()]
        return {holding.stamp: one.model_dump(mode="json") for holding, one in pairs}

    @contextmanager
    def tolerating(self, holding: Holding) -> Iterator[None]:
        """One damaged file is named in the report, and does not cost the user all the others."""
        try:
            with reading(self.folder / f"{holding.name}.json"):
                yield
        except GeoaquaError as error:
            self.unreadable[holding.name] = str(error)
