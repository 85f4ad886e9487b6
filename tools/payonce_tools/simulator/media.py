"""The result files, which come from a second origin and need no key, as they do at real providers."""

import functools
import random
import re
from collections.abc import Callable

from payonce_tools.simulator import encoders
from payonce_tools.simulator.account import Kind, MediaFile, ProviderAccount, ProviderJob, Received

# These patterns tell a model's kind from its name. The first match wins, so `flux-3-video` is a video.
_NAMES: dict[Kind, str] = {
    "text": r"transcri|whisper|caption|llama|ocr\b",
    "video": r"video|[ti]2v|\bveo|kling|seedance|hailuo|\bwan|\bsora|\bray-",
    "audio": r"audio|speech|\btts|music|song|sound|voice",
    "image": r"image|photo|t2i|flux|sdxl|diffusion|seedream",
}
_OUTPUT = re.compile(r"to[-_](text|video|audio|speech|image)")
_WORDS = "amber brook cedar dune ember fern glade harbor inlet juniper kite lantern meadow north"


def words(seed: str) -> str:
    return f"A simulated text: {' '.join(random.Random(seed).choices(_WORDS.split(), k=12))}."


_MAKERS: dict[Kind, tuple[str, str, Callable[[str], bytes]]] = {
    "video": ("result.mp4", "video/mp4", encoders.mp4),
    "image": ("result.jpg", "image/jpeg", encoders.jpeg),
    "audio": ("result.wav", "audio/wav", encoders.wav),
    "text": ("result.txt", "text/plain", lambda seed: words(seed).encode()),
}


def of(job: ProviderJob) -> MediaFile:
    return made(job.media, job.id)


@functools.lru_cache(maxsize=512)
def made(kind: Kind, seed: str) -> MediaFile:
    name, content_type, make = _MAKERS[kind]
    return MediaFile(name, content_type, make(seed))


def asked_for(request: Received) -> Kind | None:
    """Tells the kind of media from the route, or else the type or model, and never from the prompt."""
    said = (request.path, *(str(request.json.get(name, "")) for name in ("type", "model")))
    return next(filter(None, map(named_in, said)), None)


def named_in(text: str) -> Kind | None:
    text = text.lower()
    if output := _OUTPUT.search(text):
        text = output[1]
    return next((kind for kind, names in _NAMES.items() if text == kind or re.search(names, text)), None)


def link(account: ProviderAccount, job: ProviderJob) -> str:
    return f"{account.files_url}/{job.id}/{of(job).name}"


def has_expired(account: ProviderAccount, job: ProviderJob) -> bool:
    lifetime = account.result_lifetime_seconds
    return job.erased or (lifetime is not None and account.now() >= job.ends_at + lifetime)
