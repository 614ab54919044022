"""Which class of a model each name, number or colour in a set of labels stands for."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from geoaqua.core.classes import BACKGROUND, CLOUD, NO_DATA, WHITECAP
from geoaqua.core.errors import InputError
from geoaqua.models.card import ModelCard
from geoaqua.stages import whitecap_classes
from geoaqua.training.label_set import UNNAMED

MOST_CLASSES = 32
ANY_FARM = "farm"

_BACKGROUND_WORDS = {"background", "bg", "water", "sea", "land", "nonfarm", "nofarm", "notfarm"}
_BACKGROUND_WORDS |= {"notafarm", "negative", "falsepositive", "背景", "海水", "陆地"}
_IGNORED_WORDS = {"ignore", "ignored", "unlabelled", "unlabeled", "unknown", "unsure", "nodata"}
_IGNORED_WORDS |= {"uncertain", "void", "cloud"}
_FOAM_WORDS = {"foam", "seafoam", "whitewater", "breaker"}
_GENERIC_WORDS = {UNNAMED, ANY_FARM, "aquaculture"}


def fold(name: str) -> str:
    """A name without its letter case, spaces, punctuation and plural s."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()).removesuffix("s")


def some(items: Iterable[object], most: int = 6) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if texts[most:] else "")


def _is_code(label: str) -> bool:
    return bool(re.fullmatch(r"-?[\d.]+(e[+-]?\d+)?|#[0-9a-f]{6}", label))


def _key(label: str) -> str:
    return label.lower() if _is_code(label.lower()) else fold(label)


def _colours(card: ModelCard) -> dict[str, int]:
    """The class of each colour that `label` paints, with this model or another for whitecaps."""
    entries = list(card.classes[1:])
    if WHITECAP in card.class_names:
        entries = [*whitecap_classes.CLASSES[1:], *entries]
    values = {entry.name: entry.value for entry in card.classes}
    return {f"#{bytes(entry.rgb).hex()}": values.get(entry.name, BACKGROUND) for entry in entries}


class ClassTable:
    """A model's class names, which grow by the new names that labels bring."""

    def __init__(
        self,
        known: Sequence[str],
        *,
        note: Callable[[str], None],
        scoring: bool = False,
        card: ModelCard | None = None,
    ) -> None:
        self.names = list(known) or ["background"]
        self.known = len(self.names)
        self.scoring = scoring
        """For scores, no name may be new, but farms may be labelled without their kind."""
        self.note = note
        self.kinds = [name for name in self.names[1:] if not card or name not in card.not_sea]
        """What a mark with no class may be."""
        self.colours = _colours(card) if card and known else {}

    @property
    def _example(self) -> str:
        return self.kinds[-1] if self.kinds else "raft"

    def find(self, name: str) -> int | None:
        """The mask value of a name that is already understood."""
        folded = fold(name)
        for value, known in enumerate(self.names):
            if fold(known) == folded:
                return value
        if folded in _IGNORED_WORDS:
            return NO_DATA
        if folded in _FOAM_WORDS and WHITECAP in self.names:
            return self.names.index(WHITECAP)
        return BACKGROUND if folded in _BACKGROUND_WORDS else None

    def resolve(
        self, labels: Collection[str], mapping: Mapping[str, str], source: str
    ) -> dict[str, int]:
        """The mask value for each of the `labels` in a label set. `mapping` is the user's word."""
        given = {_key(label): name for label, name in mapping.items()}
        met = {UNNAMED, *map(_key, labels)}
        if unmet := [label for label in mapping if _key(label) not in met]:
            self.note(f"{source}: no label is '{some(unmet)}', so its --class is not used.")
        codes = [label for label in labels if _is_code(label)]
        values = {}
        for label in sorted(labels):
            if _key(label) in given and label != UNNAMED:
                values[label] = self._named(given[_key(label)], source)
            elif label in codes:
                values[label] = self._coded(label, codes, given, source)
            elif (value := self.find(label)) is not None:
                values[label] = value
            elif fold(label) in _GENERIC_WORDS:
                values[label] = self._unnamed(given, source, "some farms have no class", "")
            else:
                self._refuse_near_miss(label, source)
                values[label] = self._named(label, source)
        return values

    def _named(self, name: str, source: str) -> int:
        if (value := self.find(name)) is not None:
            return value
        if self.scoring and name != ANY_FARM:
            raise InputError(
                f"{source}: the model has no class '{name}', only "
                f"{some(self.names[: self.known])}. Say which it is, as in "
                f"--class '{name}={self._example}', "
                f"or leave it out with --class '{name}=ignore'."
            )
        if len(self.names) >= MOST_CLASSES:
            raise InputError(
                f"{source}: over {MOST_CLASSES} classes ({some(self.names)}). "
                "Name the field that holds the class with --class-field."
            )
        self.names.append(name)
        return len(self.names) - 1

    def _refuse_near_miss(self, label: str, source: str) -> None:
        folded = {fold(name): name for name in self.names[: self.known]}
        for close in difflib.get_close_matches(fold(label), folded, n=1, cutoff=0.75):
            raise InputError(
                f"{source}: the class '{label}' is nearly '{folded[close]}'. Pass --class "
                f"'{label}={folded[close]}', or --class '{label}={label}' if it is a new class."
            )

    def _coded(self, code: str, codes: list[str], given: Mapping[str, str], source: str) -> int:
        if code in ("0", "#000000"):
            return BACKGROUND
        if code in self.colours:
            return self.colours[code]
        marks = sorted(set(codes) - {"0", "#000000"}, key=lambda mark: (len(mark), mark))
        # Alone, 255 can only be the farms of a black-and-white mask; beside classes it is "ignore".
        if len(marks) > 1:
            if code in (str(CLOUD), str(NO_DATA)):
                return NO_DATA
            marks = [mark for mark in marks if mark not in (str(CLOUD), str(NO_DATA))]
        own = {str(value): name for value, name in enumerate(self.names[: self.known])}
        # A lone 1 may be the model's first class, or any farm in a mask of zeros and ones.
        if len(marks) == 1 and (code == "1" or code not in own or UNNAMED in given):
            cause = f"farms are marked {code}, with no class"
            value = self._unnamed(given, source, cause, f"{code}=")
            if UNNAMED not in given:
                self.note(f"{source}: {code} is read as {self.names[value]}.")
            return value
        if set(marks) <= set(own) and not given:
            self.note(f"{source}: {code} is read as the model's class {own[code]}.")
            return int(code)
        raise InputError(
            f"{source}: the labels hold {some(marks)}, and the class of {code} is not known. "
            f"Give each its class, or background or ignore, as in --class '{code}={self._example}'."
        )

    def _unnamed(self, given: Mapping[str, str], source: str, cause: str, prefix: str) -> int:
        if UNNAMED in given:
            return self._named(given[UNNAMED], source)
        if len(self.kinds) == 1:
            return self.names.index(self.kinds[0])
        if self.known == 1 or self.scoring:
            return self._named(ANY_FARM, source)
        choices = " or ".join(f"--class {prefix}{name}" for name in self.kinds)
        raise InputError(f"{source}: {cause}. Say what they are: {choices}, or a new name.")
