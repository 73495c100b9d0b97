"""The seconds between frames."""

from wfst_asr.errors import FormatError

MAX_FRAME_SHIFT = 1.0  # more is a number of milliseconds, or of frames a second


def check_frame_shift(seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds <= MAX_FRAME_SHIFT:
        raise FormatError(f"the frame shift cannot be {seconds}; give the seconds between frames, such as 0.02")
