"""The script that payonce replaces: a vendor's SDK on its defaults, with a thread for each row.

Run: python -m bench.race.on_sdk VENDOR BASE_URL MODEL ROWS STEPS, with the key in <VENDOR>_API_KEY.
"""

import base64
import importlib
import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.request import urlopen

Generate = Callable[[str], bytes]  # It takes a prompt, and gives the image.


def fetch(url: str) -> bytes:
    with urlopen(url) as response:
        return bytes(response.read())


def replicate(url: str, key: str, model: str) -> Generate:
    client = importlib.import_module("replicate").Client(key, base_url=url)
    return lambda prompt: fetch(client.run(model, input={"prompt": prompt}, use_file_output=False))


def fal(url: str, key: str, model: str) -> Generate:
    module: Any = importlib.import_module("fal_client.client")
    module.QUEUE_URL_FORMAT, module.REST_URL = f"{url}/", url  # fal's SDK has no setting for its addresses.
    client = module.SyncClient(key=key)
    return lambda prompt: fetch(client.subscribe(model, {"prompt": prompt})["images"][0]["url"])


def openai(url: str, key: str, model: str) -> Generate:
    images = importlib.import_module("openai").OpenAI(api_key=key, base_url=url).images
    return lambda prompt: base64.b64decode(images.generate(model=model, prompt=prompt).data[0].b64_json)


def main(vendor: str, url: str, model: str, rows: str, steps: str) -> None:
    if not url.startswith("http://127.0.0.1:"):
        sys.exit("The SDKs may only be pointed at a simulator on loopback.")
    connect = {"replicate": replicate, "fal": fal, "openai": openai}[vendor]
    generate = connect(url, os.environ[f"{vendor.upper()}_API_KEY"], model)

    def run_row(row: int) -> None:
        images = [generate(f"row {row}, step {step}") for step in range(int(steps))]
        Path("out", f"{row}.png").write_bytes(images[-1])

    Path("out").mkdir()
    with ThreadPoolExecutor(int(rows)) as threads:
        list(threads.map(run_row, range(int(rows))))


if __name__ == "__main__":
    main(*sys.argv[1:])
