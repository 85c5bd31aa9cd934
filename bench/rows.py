"""The parts of the report, and the usual ways to make a row."""

from collections.abc import Iterable
from dataclasses import dataclass

from contenders import PLAIT
from measure import Contender, Probe


@dataclass(frozen=True)
class Row:
    """Our figure beside its rivals'. The ratio is the best rival's over ours."""

    name: str
    counter: str
    ours: Probe
    rivals: tuple[Probe, ...] = ()
    target: float | None = None  # The least ratio; in a row without rivals, the greatest figure.
    references: tuple[Probe, ...] = ()  # Run once, for their results to be compared.
    shown: tuple[Probe, ...] = ()  # Measured and printed, but no part of the ratio.
    other_build: Probe | None = None  # Ours in another version of Plait, with a ratio of its own.
    unit: str = ""  # If the counter's name is not that.


@dataclass(frozen=True)
class Mean:
    """The geometric mean of some rows' ratios."""

    target: float | None
    name: str = "geometric mean"
    rows: tuple[str, ...] = ()  # Their names; by default, all of the group's.


@dataclass(frozen=True)
class Group:
    rows: tuple[Row, ...]
    rounds: int = 5
    means: tuple[Mean, ...] = ()


def probes(contenders: Iterable[Contender], benchmark: str) -> tuple[Probe, ...]:
    return tuple(Probe(contender, benchmark) for contender in contenders)


def against_peers(
    name: str, counter: str, benchmark: str, peers: Iterable[Contender], target: float | None
) -> Row:
    return Row(name, counter, Probe(PLAIT, benchmark), probes(peers, benchmark), target)


def against_itself(name: str, counter: str, benchmark: str, baseline: str, target: float) -> Row:
    return Row(name, counter, Probe(PLAIT, benchmark), probes([PLAIT], baseline), target)
