"""Decides in which order layers run, and which frames of each are computed and kept."""

from collections import Counter
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import groupby

from wfst_asr._native import lib
from wfst_asr.acoustic.nnet3.folder import SCORE_ELSEWHERE
from wfst_asr.acoustic.nnet3.layers import MAX_CONTEXT, Layer
from wfst_asr.errors import FormatError, UnsupportedError

MAX_LAYERS = 2048


@dataclass
class Timing:
    """See NnetLayer in native/nnet.h."""

    first: int = 0
    delay: int = 0
    phases: int = 0
    loop_size: int = 1
    loop_step: int = lib.NNET_STEP
    history: int = 0  # frames before the latest step that another layer still reads


def schedule(source: Layer, output: Layer, subsampling: int) -> dict[Layer, Timing]:
    """Return the layers from `source` to `output`, in the order in which they run. This fuses them in place."""
    _fuse(_needed(output))
    layers = [source, *(layer for layer in _needed(output) if layer is not source)]
    timings = {layer: Timing() for layer in layers}
    loops = _loops(layers)
    for loop in loops:
        _time(loop, timings)
    left = max(0, timings[output].first)
    if max(left, *(max(abs(timing.first), timing.delay) for timing in timings.values())) > MAX_CONTEXT:
        raise FormatError(f"the network reaches over {MAX_CONTEXT:,} frames; use one with less context")
    for layer, timing in timings.items():
        timing.first -= left
        for term in layer.terms:
            kept = timings[term.source]
            kept.history = max(kept.history, timing.delay - term.offset - kept.delay)
    _mark_phases(output, timings, subsampling)
    return {layer: timings[layer] for loop in loops for layer in loop}


def _needed(output: Layer) -> list[Layer]:
    """Return the layers that the output reads, each after those that it cannot be computed without."""
    needs: dict[Layer, list[Layer]] = {}
    waiting = [output]
    while waiting:
        if (layer := waiting.pop()) not in needs:
            needs[layer] = [term.source for term in layer.terms if not term.optional]
            waiting += [term.source for term in layer.terms]
    return list(TopologicalSorter(needs).static_order())


def _fuse(layers: list[Layer]) -> None:
    """Let a ReLU or a sum take over the work of a layer that nothing else reads, which saves a pass over memory."""
    readers = Counter(term.source for layer in layers for term in layer.terms)
    for layer in layers:
        for term in layer.terms:
            inner = term.source
            if not (term.is_whole and inner.dim == layer.dim and readers[inner] == 1 and inner.inputs):
                continue
            if inner.shift is not None:  # it has taken over a sum already
                continue
            if layer.operation == lib.NNET_COPY and layer.shift is None:
                vars(layer).update(vars(inner), relu=True)
                break
            if layer.operation == lib.NNET_ZEROS:
                others = [other for other in layer.addends if other is not term]
                vars(layer).update(vars(inner), gain=term.scale, shift=layer.shift, addends=others)
                break


def _loops(layers: list[Layer]) -> list[list[Layer]]:
    """Group the layers that depend on each other, and put each group after those that it reads."""
    if len(layers) > MAX_LAYERS:
        raise FormatError(f"the network has over {MAX_LAYERS:,} layers; use a smaller one")
    sources = {layer: {term.source for term in layer.terms} for layer in layers}
    reach = {layer: 1 << number | 1 for number, layer in enumerate(layers)}  # a bit for each layer that it depends on
    before = None
    while reach != before:
        before = dict(reach)
        for layer in layers:
            for source in sources[layer]:
                reach[layer] |= reach[source]
    ordered = sorted(layers, key=lambda layer: (reach[layer].bit_count(), reach[layer]))
    return [list(loop) for _, loop in groupby(ordered, reach.get)]


def _time(loop: list[Layer], timings: dict[Layer, Timing]) -> None:
    """Find the delay of a group, and its layers' first times if the input began at 0."""
    inside, head, delay = set(loop), timings[loop[0]], 0
    head.loop_size = len(loop)
    for layer in loop:
        for term in layer.terms:
            if term.offset > 0 and (term.optional or term.source in inside):
                raise UnsupportedError(
                    f"a recurrence that looks ahead, as in a BLSTM, is not supported; {SCORE_ELSEWHERE}"
                )
            if term.source not in inside:
                delay = max(delay, timings[term.source].delay + term.offset)
            elif term.optional:
                if not term.offset:
                    raise FormatError("a layer depends on itself at the same time; copy the model again")
                head.loop_step = min(head.loop_step, -term.offset)
        firsts = (timings[term.source].first - term.offset for term in layer.terms if not term.optional)
        timings[layer].first = max(firsts, default=0)
    for layer in loop:
        timings[layer].delay = delay


def _mark_phases(output: Layer, timings: dict[Layer, Timing], subsampling: int) -> None:
    waiting = [(output, 0)]
    while waiting:
        layer, phase = waiting.pop()
        if not timings[layer].phases >> phase & 1:
            timings[layer].phases |= 1 << phase
            waiting += {(term.source, (phase + term.offset) % subsampling) for term in layer.terms}
