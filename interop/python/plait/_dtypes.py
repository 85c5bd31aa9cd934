"""Opens the results of `finfo` and `iinfo` in pickles that 0.2.0 stored, which name this module."""


class FloatInfo:
    """Pickle sets `bits`, `eps`, `max`, `min`, `smallest_normal` and `dtype`."""

    smallest_normal: float

    @property
    def tiny(self) -> float:
        """NumPy's name for `smallest_normal`."""
        return self.smallest_normal


class IntInfo:
    """Pickle sets `bits`, `max`, `min` and `dtype`."""
