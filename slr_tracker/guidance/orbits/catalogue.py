"""The predictions at hand, and choosing one for a target."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from slr_tracker.errors import Refusal
from slr_tracker.guidance.orbits.cpf import PositionTable
from slr_tracker.guidance.orbits.elements import Elements
from slr_tracker.messages import target_key

Orbit = PositionTable | Elements
_MOST_NAMED = 8


@dataclass(frozen=True, eq=False)
class Catalogue:
    predictions: tuple[Orbit, ...] = ()
    refused: tuple[str, ...] = ()
    """Why any file could not be read."""
    deleted: tuple[str, ...] = ()
    """Files that the operator has just taken away, so that a pass stops using them."""

    @cached_property
    def _by_name(self) -> dict[str, list[Orbit]]:
        index = defaultdict(list)
        for prediction in self.predictions:
            for key in {prediction.key, *map(target_key, (prediction.name, *prediction.numbers))}:
                index[key].append(prediction)
        return dict(index)

    def indexed(self) -> Catalogue:
        """So that the first question does not have to wait."""
        _ = self._by_name
        return self

    def _objects(self, target_id: str) -> dict[str, Orbit]:
        """One prediction for each catalogue number that goes by this name."""
        return {each.key: each for each in self._by_name.get(target_key(target_id), ())}

    def _ranked(self, number: str, utc_ns: int, max_age_days: float) -> Orbit:
        """The best that can be used now, or else the best."""
        same = (each for each in self._by_name[number] if each.key == number)
        ranked = sorted(same, key=lambda each: each.rank(utc_ns))
        return next((each for each in ranked if each.is_usable(utc_ns, max_age_days)), ranked[0])

    def choose(self, target_id: str, utc_ns: int, max_age_days: float) -> Orbit:
        if not (objects := self._objects(target_id)):
            raise Refusal(f"no prediction is loaded for {target_id!r}")
        if len(objects) > 1:
            choices = sorted(key.lstrip("?") for key in objects)[:_MOST_NAMED]
            raise Refusal(f"{target_id!r} names several objects; use one of {', '.join(choices)}")
        best = self._ranked(next(iter(objects)), utc_ns, max_age_days)
        best.check(utc_ns, max_age_days)
        return best

    def shortlist(self, target_id: str, utc_ns: int, max_age_days: float) -> Catalogue:
        """Those few from which `choose` gives the same answer."""
        named = sorted(self._objects(target_id).items())[:_MOST_NAMED]
        few = [each for number, one in named for each in (self._ranked(number, utc_ns, max_age_days), one)]
        return Catalogue(tuple({id(each): each for each in few}.values()), self.refused[:3])
