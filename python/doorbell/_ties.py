"""Finding arrays that share memory, so that it is copied once and they share the copy."""

from dataclasses import dataclass

from ._layout import Layout


@dataclass(slots=True)
class Run:
    """Bytes that dense arrays cover with no gap."""

    start: int
    end: int
    members: list[int]
    """Indices of the arrays that lie within it."""


def shared_runs(layouts: list[Layout]) -> list[Run]:
    """The runs that hold more than one array. The layouts are on one device.

    An array with gaps joins a run only if it lies within it: alone, it is cheaper to compact.
    """
    spans = [
        (layout.address, not layout.is_dense(), end, index)
        for index, layout in enumerate(layouts)
        if (end := layout.end()) is not None
    ]
    runs: list[Run] = []
    gapped: list[tuple[Run, int, int]] = []
    for start, has_gaps, end, index in sorted(spans):
        begins_within = runs and start < runs[-1].end
        if has_gaps:
            gapped += [(runs[-1], end, index)] if begins_within else []
        elif begins_within:
            runs[-1].end = max(runs[-1].end, end)
            runs[-1].members.append(index)
        else:
            runs.append(Run(start, end, [index]))
    for run, end, index in gapped:
        if end <= run.end:
            run.members.append(index)
    return [run for run in runs if len(run.members) > 1]
