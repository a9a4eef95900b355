"""Streaming frames through ffmpeg into a file that gets its name only once it is whole."""

import contextlib
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from imageio_ffmpeg import get_ffmpeg_exe
from PIL import Image

from latent_agents.storage import atomic_path, claim_file, draft_path

FORMATS = {
    "mp4": ["-c:v", "libx264", "-preset", "veryfast", "-pix_fmt", "yuv420p", "-threads", "1"],
    # A palette for each frame: a shared one would keep every frame in memory until the end.
    "gif": [
        "-vf",
        "split[a][b];[a]palettegen=128:stats_mode=single[p];[b][p]paletteuse=new=1:dither=none",
    ],
}
_FFMPEG_OPTIONS = ["-y", "-loglevel", "error", "-xerror"]


class VideoWriter:
    """Encodes one clip. It never replaces a file: if ``path`` is taken, a number is added."""

    def __init__(self, path: Path, size: tuple[int, int], fps: float) -> None:
        self._path, self._draft = path, draft_path(path)
        self._messages = tempfile.TemporaryFile()  # noqa: SIM115
        frames = [
            "-f",
            "rawvideo",
            "-pix_fmt",
            "rgb24",
            "-s",
            "{}x{}".format(*size),
            "-r",
            str(fps),
        ]
        output = [*FORMATS[path.suffix[1:]], f"file:{self._draft}"]
        self._encoder = subprocess.Popen(
            [get_ffmpeg_exe(), *_FFMPEG_OPTIONS, *frames, "-i", "-", *output],
            stdin=subprocess.PIPE,
            stderr=self._messages,
            pipesize=2**20,  # Room for a frame, so that rendering need not wait for the encoder.
            start_new_session=True,  # Ctrl-C is ours to handle.
        )

    def add(self, frame: Image.Image) -> None:
        """Append a frame. If the encoder has died, ``finish`` says why."""
        assert self._encoder.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._encoder.stdin.write(frame.tobytes())

    @property
    def has_failed(self) -> bool:
        """Whether the encoder has stopped before its time."""
        return self._encoder.poll() is not None

    def finish(self) -> Path:
        """Close the clip and return its path. A failed one leaves no file."""
        try:
            self._encoder.communicate()
            self._messages.seek(0)
            _check(self._encoder.returncode, self._messages.read(), self._path)
            return self._draft.replace(claim_file(self._path))
        finally:
            self._messages.close()
            self._draft.unlink(missing_ok=True)


def join_clips(clips: Sequence[Path], path: Path) -> None:
    """Join clips of one height into an MP4, left to right. Shorter ones hold their last frame."""
    inputs = [argument for clip in clips for argument in ("-i", f"file:{clip}")]
    with atomic_path(path) as draft:
        output = ["-filter_complex", f"hstack={len(clips)}", *FORMATS["mp4"], f"file:{draft}"]
        command = [get_ffmpeg_exe(), *_FFMPEG_OPTIONS, "-nostdin", *inputs, *output]
        result = subprocess.run(command, capture_output=True)
        _check(result.returncode, result.stderr, path)


def _check(status: int, messages: bytes, path: Path) -> None:
    if status or messages:
        raise OSError(
            f"The video encoder stopped while writing {path} (status {status}): "
            f"{messages.decode(errors='replace').strip()} Check that the disk has room."
        )
