"""The made-up models that simulated catalogues list, and the OpenAPI schemas that vendors make of them."""

from dataclasses import dataclass
from typing import Any

_PROMPT = {"type": "string", "title": "Prompt", "description": "What to make.", "maxLength": 2000}
_SEED = {"type": "integer", "title": "Seed", "description": "The same seed gives the same result."}


@dataclass
class SimulatedModel:
    title: str
    kind: str
    fields: dict[str, dict[str, Any]]  # Each field's value is a JSON Schema.
    required: tuple[str, ...] = ("prompt",)
    unit: str = "images"
    unit_usd: float = 0.04
    retired: bool = False
    official: bool = True
    summary: str = "A model that only the simulator has."

    def input_schema(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "title": "Input", "required": list(self.required), "properties": fields}


def made_up() -> dict[str, SimulatedModel]:
    count = {"type": "integer", "title": "Number of images", "minimum": 1, "maximum": 4, "default": 1}
    shape = {"type": "string", "title": "Aspect ratio", "enum": ["1:1", "16:9", "9:16"], "default": "1:1"}
    seconds = {"type": "integer", "title": "Duration", "enum": [4, 8], "default": 4}
    photo = {"type": "string", "title": "Image", "format": "uri", "description": "The photo to start from."}
    image: dict[str, Any] = {"prompt": _PROMPT, "num_images": count, "aspect_ratio": shape, "seed": _SEED}
    video: dict[str, Any] = {
        "prompt": _PROMPT,
        "duration": seconds,
        "aspect_ratio": shape,
        "image_url": photo,
    }
    return {
        "simulated/image": SimulatedModel("Simulated image", "text-to-image", image),
        "simulated/video": SimulatedModel(
            "Simulated video", "text-to-video", video, unit="seconds", unit_usd=0.1
        ),
        "simulated/upscaler": SimulatedModel(
            "Simulated upscaler",
            "image-to-image",
            {"image_url": photo},
            required=("image_url",),
            unit="compute seconds",
            unit_usd=0.0005,
            official=False,
        ),
    }


def matching(models: dict[str, SimulatedModel], query: str) -> list[str]:
    words = query.casefold().split()
    return [
        name
        for name, model in models.items()
        if all(word in f"{name} {model.title} {model.kind}".casefold() for word in words)
    ]
