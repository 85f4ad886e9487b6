"""The config of a three-step chain, and what its tests read from a reply."""

PRESETS = """
[[prices.PROVIDER]]
model = "painter"
usd = "0.01"
[[prices.PROVIDER]]
model = "animator"
usd = "0.50"
[[prices.PROVIDER]]
model = "upscaler"
usd = "0.20"

[presets.image]
provider = "PROVIDER"
input = { model = "painter", prompt = "{{prompt}}" }
params.prompt = { type = "string" }
[presets.animate]
provider = "PROVIDER"
input = { model = "animator", prompt = "{{prompt}}", image_url = "{{image}}", duration = "{{seconds}}" }
params.prompt = { type = "string" }
params.image = { type = "file" }
params.seconds = { type = "integer", default = 5, max = 10 }
[presets.upscale]
provider = "PROVIDER"
input = { model = "upscaler", prompt = "sharpen", image_url = "{{file_url}}" }

[presets.shot]
params.prompt = { type = "string" }
params.motion = { type = "string" }
params.seconds = { type = "integer", default = 5 }
[[presets.shot.steps]]
name = "still"
preset = "image"
params = { prompt = "{{prompt}}, house style" }
[[presets.shot.steps]]
name = "clip"
preset = "animate"
params = { prompt = "{{motion}}", image = "{{still.file}}", seconds = "{{seconds}}" }
[[presets.shot.steps]]
name = "final"
preset = "upscale"
params = { file_url = "{{clip.file}}" }
"""
ALL_THREE = ["painter", "animator", "upscaler"]


def config_text(provider="sume", settings="", more=""):
    return f"[providers.{provider}]\nlearn = false\n{settings}\n{PRESETS}{more}".replace("PROVIDER", provider)


THREE_STEPS = config_text()


# This chain has three stills with seeds of their own, a pick, a clip of the pick, and a last step that does
# not use the pick.
TAKES = """
[presets.seeded]
provider = "PROVIDER"
input = { model = "painter", prompt = "{{prompt}}", seed = "{{take}}" }
params.prompt = { type = "string" }

[presets.scene]
params.prompt = { type = "string" }
params.motion = { type = "string" }
[[presets.scene.steps]]
name = "still"
preset = "seeded"
takes = 3
params = { prompt = "{{prompt}}" }
[[presets.scene.steps]]
name = "clip"
preset = "animate"
params = { prompt = "{{motion}}", image = "{{still.file}}" }
[[presets.scene.steps]]
name = "title"
preset = "image"
params = { prompt = "a title card" }
"""
STILLS, AFTER_A_PICK = ["painter"] * 3, ["animator", "painter"]


def scene(prompt="a fox", motion="pan left", **more):
    return shot(prompt, motion, **more) | {"preset": "scene"}


def take_ids(chain):
    return [step["job_id"] for step in chain["steps"] if "take" in step]


def picked(chain):
    return [step["take"] for step in chain["steps"] if step.get("picked")]


def shot(prompt="a fox", motion="pan left", **more):
    return {"preset": "shot", "params": {"prompt": prompt, "motion": motion}, **more}


def statuses(chain):
    return [step["status"] for step in chain["steps"]]


def step_ids(chain):
    return [step["job_id"] for step in chain["steps"]]
