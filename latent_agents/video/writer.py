"""Streaming frames into a clip that gets its name only once it is whole."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import imageio.v2 as imageio
import numpy as np
from imageio_ffmpeg import count_frames_and_secs
from PIL.Image import Image

from latent_agents.arrays import Array
from latent_agents.storage import claim_file, drafting

if TYPE_CHECKING:
    from moviepy import VideoClip

# A palette for each frame: a shared one would keep every frame in memory until the end.
_PALETTES = "split[a][b];[a]palettegen=128:stats_mode=single[p];[b][p]paletteuse=new=1:dither=none"
FORMATS = {
    "mp4": ("libx264", "yuv420p", ["-preset", "veryfast", "-threads", "1"]),
    "gif": ("gif", "pal8", ["-f", "gif", "-vf", _PALETTES]),
}


class VideoWriter:
    """Encodes one clip. It never replaces a file: if ``path`` is taken, a number is added.

    Attributes:
        has_failed: Whether the encoder has stopped before its time. ``finish`` then raises.
    """

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._frames, self.has_failed = path, 0, False
        self._cleanup = ExitStack()
        # imageio streams only to the suffixes of videos, and would hold a whole GIF in memory.
        self._draft = self._cleanup.enter_context(drafting(path.absolute().with_suffix(".mp4")))
        codec, pixels, options = FORMATS[path.suffix[1:]]
        self._encoder = imageio.get_writer(
            self._draft,
            format="FFMPEG",
            fps=float(fps),
            codec=codec,
            pixelformat=pixels,
            output_params=list(options),
            macro_block_size=1,
            ffmpeg_log_level="quiet",
        )

    def add(self, frame: Image | Array) -> None:
        """Append an RGB frame."""
        if not self.has_failed:
            try:
                self._encoder.append_data(np.asarray(frame))
                self._frames += 1
            except OSError:
                self.has_failed = True

    def finish(self) -> Path:
        """Close the clip and return its path. A failed one leaves no file."""
        with self._cleanup:
            self._encoder.close()
            with suppress(RuntimeError):  # imageio does not report how its encoder ended.
                if not self.has_failed and count_frames_and_secs(self._draft)[0] >= self._frames:
                    return self._draft.replace(claim_file(self._path))
            raise OSError(
                f"The video encoder stopped while writing {self._path}. "
                "Check that the disk has room."
            )


def side_by_side(clips: Sequence[VideoClip]) -> VideoClip:
    """Join clips of one height, left to right. Shorter ones hold their last frame."""
    from moviepy import clips_array

    longest = max(clip.duration for clip in clips)
    held = [
        clip.time_transform(lambda t, end=clip.duration - 1 / clip.fps: min(t, end))
        for clip in clips
    ]
    return clips_array([[clip.with_duration(longest) for clip in held]], bg_color=(0, 0, 0))


def join_clips(paths: Sequence[Path], path: Path) -> Path:
    """Write the clips at ``paths`` side by side, and return where."""
    from moviepy import VideoFileClip

    with ExitStack() as opened:
        clips = [opened.enter_context(VideoFileClip(p.absolute(), audio=False)) for p in paths]
        writer = VideoWriter(path, clips[0].fps)
        for frame in side_by_side(clips).iter_frames(clips[0].fps, dtype="uint8"):
            writer.add(frame)
        return writer.finish()
