"""Small files from ordinary encoders, for tests that need one to send or to serve."""

from pathlib import Path

from payonce_tools.simulator.account import MediaFile


def _sample(name: str, content_type: str) -> MediaFile:
    return MediaFile(name, content_type, Path(__file__).with_name(name).read_bytes())


VIDEO = _sample("result.mp4", "video/mp4")
IMAGE = _sample("result.jpg", "image/jpeg")
