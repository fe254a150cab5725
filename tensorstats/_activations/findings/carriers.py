"""Tells the outputs that carry the first NaN or infinity on from those that only come after it."""

from tensorstats import Stats
from tensorstats._activations.capture.hooks import Call
from tensorstats._activations.findings.inputs import Seen
from tensorstats._activations.findings.nonfinite import is_additive_mask, is_faulty


class Carriers:
    """The state of one pass. A call carries a fault that it was given, or that arose within it."""

    def __init__(self) -> None:
        self.saw_mask = False
        self._saw_infinity = False  # a NaN never turns into -inf
        self.has_rival = False  # whether a second module has made a fault of its own
        self._reached: set[str] = set()  # labels
        self._carried: dict[int, Stats] = {}  # by id; an output has the same object as an input

    def _faults(self, tensors: list[Seen]) -> list[Seen]:
        found = []
        for seen in tensors:
            if (each := seen.stats).count == each.size:
                continue
            self.saw_mask |= is_additive_mask(each)
            self._saw_infinity |= bool(each.posinf_count or not (each.nan_count or self.saw_mask))
            if is_faulty(each) or (self._saw_infinity and not self.saw_mask):
                found.append(seen)
        return found

    def enter(self, call: Call, inputs: list[Seen], has_booleans: bool) -> None:
        self.saw_mask |= has_booleans
        faults = self._faults(inputs)
        if any(not self.has_rival or id(seen.stats) in self._carried for seen in faults):
            self._reached.update(each.label for each in call.and_callers())

    def leave(self, call: Call, outputs: list[Seen]) -> list[Seen]:
        """The outputs that carry it."""
        if not (faults := self._faults(outputs)):
            return []
        if call.label not in self._reached and any(map(is_faulty, self._carried.values())):
            self.has_rival = True
            return []
        self._reached.update(each.label for each in call.and_callers())
        self._carried |= {id(seen.stats): seen.stats for seen in faults}
        return faults
