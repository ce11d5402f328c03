"""Live display of the tracking, in a Tk window."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2

from ccr_jax.errors import InputError
from ccr_jax.io.video_reader import RgbReader
from ccr_jax.outputs.overlay import draw_faces
from ccr_jax.outputs.writer import FrameSink, StopRecording, WriterContext
from ccr_jax.tracking.results import FrameResult

_SCREEN_FRACTION = 0.8


@contextmanager
def open_viewer(_path: Path, context: WriterContext) -> Iterator[FrameSink]:
    """Play the frames in real time, until Escape, Q or the close button.

    Closing ends a camera's recording. Any other source is then tracked to its end at full speed.
    """
    try:
        import tkinter as tk  # Some distributions package it separately.

        root = tk.Tk()
    except ImportError as error:
        raise InputError(f"--show: this Python has no Tk (Debian: python3-tk): {error}") from None
    except tk.TclError as error:
        raise InputError(f"--show: cannot open a window: {error}") from None
    is_open, start_time = True, None

    def close_window(*_: object) -> None:
        nonlocal is_open
        is_open = False
        root.withdraw()

    root.title(f"ccr: {context.tracker.name}")
    root.protocol("WM_DELETE_WINDOW", close_window)
    root.bind("<Escape>", close_window)
    root.bind("q", close_window)
    photo = tk.PhotoImage(master=root)
    tk.Label(root, image=photo, borderwidth=0).pack()
    screen = root.winfo_screenheight(), root.winfo_screenwidth()

    def show_result(result: FrameResult, read_rgb: RgbReader) -> None:
        nonlocal start_time
        if is_open:
            pixels = draw_faces(read_rgb(), result.faces)
            scale = min(1, *(_SCREEN_FRACTION * screen[n] / pixels.shape[n] for n in (0, 1)))
            resized = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            height, width = resized.shape[:2]
            start_time = start_time or time.monotonic() - result.timestamp
            time.sleep(min(max(start_time + result.timestamp - time.monotonic(), 0), 1))
            ppm = b"P6 %d %d 255 " % (width, height) + resized.tobytes()
            photo.configure(data=ppm, width=width, height=height)
            root.update()
        elif isinstance(context.tracker.source, int):
            raise StopRecording

    try:
        yield show_result
    finally:
        with suppress(tk.TclError):
            root.destroy()
