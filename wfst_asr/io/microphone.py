"""Sound from an input device, through PortAudio."""

from collections.abc import Iterator
from queue import Empty, SimpleQueue

import numpy as np

from wfst_asr.errors import FormatError, UnsupportedError, warn
from wfst_asr.io.audio import Audio, Samples

_BLOCK_SECONDS = 0.05
_PATIENCE = 0.5  # seconds with no sound, after which the device is asked whether it is still there


def microphone(name: str = "") -> Audio:
    """Refer to the default input device, or to one by its number or a part of its name. It records only when read."""
    try:
        import sounddevice
    except OSError as error:  # its wheels hold PortAudio, except on Linux
        raise UnsupportedError(
            f"the microphone needs PortAudio ({error}); install libportaudio2, or pipe `arecord -f cd` to - --stream"
        ) from error
    place = f"mic:{name}"
    try:
        device = sounddevice.query_devices(int(name) if name.isdecimal() else name or None, "input")
    except (ValueError, sounddevice.PortAudioError) as error:
        cause = str(error).partition("\n")[0].rstrip(":") if name else "there is no default input device"
        raise FormatError(f"{place}: {cause}; choose mic:NUMBER from `python -m sounddevice`") from error
    rate = round(device["default_samplerate"])

    def read() -> Iterator[Samples]:
        # The queue takes what is said while a network runs, which would overflow the device's own buffer.
        blocks: SimpleQueue[tuple[Samples, bool]] = SimpleQueue()
        try:
            with sounddevice.InputStream(
                samplerate=rate,
                blocksize=round(_BLOCK_SECONDS * rate),
                device=device["index"],
                channels=1,
                dtype="float32",
                callback=lambda block, _frames, _time, status: blocks.put((np.array(block), status.input_overflow)),
            ) as stream:
                while stream.active or not blocks.empty():
                    try:
                        block, overflowed = blocks.get(timeout=_PATIENCE)
                    except Empty:
                        continue
                    if overflowed:
                        warn(f"{place}: some sound was lost, as the machine was too busy")
                    yield block
        except sounddevice.PortAudioError as error:
            raise FormatError(f"{place}: cannot record ({error}); close what else uses it") from error
        warn(f"{place}: the device has stopped")

    return Audio(rate, place, read, live=True)
