"""Praat's TextGrid, in its long text form."""

from collections.abc import Iterable, Mapping

from wfst_asr.io.text import one_line
from wfst_asr.result import Seconds

Interval = tuple[Seconds, Seconds, str]


def textgrid(tiers: Mapping[str, Iterable[Interval]], duration: Seconds, offset: Seconds = 0) -> str:
    """Return a TextGrid of interval tiers, by name. Intervals are in order, and `offset` is added to all times."""

    def extent(start: Seconds, end: Seconds, indent: int) -> list[str]:
        return [f"{' ' * indent}{name} = {offset + time:.10g}" for name, time in (("xmin", start), ("xmax", end))]

    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent(0, duration, 0)]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, labelled) in enumerate(tiers.items(), 1):
        intervals = _tiled(labelled, duration)
        lines += [f"    item [{number}]:", '        class = "IntervalTier"', f"        name = {_quoted(name)}"]
        lines += [*extent(0, duration, 8), f"        intervals: size = {len(intervals)}"]
        for index, (start, end, text) in enumerate(intervals, 1):
            lines += [f"        intervals [{index}]:", *extent(start, end, 12), f"            text = {_quoted(text)}"]
    return "".join(f"{line}\n" for line in lines)


def _tiled(labelled: Iterable[Interval], duration: Seconds) -> list[Interval]:
    """Praat wants a tier's intervals to cover it, and none to be empty. A text with no time joins the one before."""
    intervals: list[Interval] = []
    time = 0.0
    for start, end, text in labelled:
        if start > time:
            intervals.append((time, start, ""))
            time = start
        if end > time:
            intervals.append((time, end, text))
            time = end
        elif intervals:
            intervals[-1] = (*intervals[-1][:2], f"{intervals[-1][2]} {text}".strip())
    return [*intervals, (time, duration, "")] if duration > time else intervals


def _quoted(text: str) -> str:
    return '"' + one_line(text).replace('"', '""') + '"'
