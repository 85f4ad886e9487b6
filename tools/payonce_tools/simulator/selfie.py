"""The description of `selfie`, a made-up photo analysis API.

It has no idempotency key, no webhook and no list, and it reports errors inside a 200.
"""

SELFIE = """
base_url = "https://api.example.com"
[submit]
path = "/tasks"
id = "data.task_id"
rejected = "code == `400`"
[poll]
path = "/tasks/{id}"
state = "data.status"
running = ["pending"]
succeeded = ["done"]
failed = ["failed"]
transient = "code == `500`"
output = "data.report"
files = "data.image_url"
"""
