"""The config of a provider whose result is many files."""

ALBUM = """
[providers.album]
base_url = "{url}"
first_wait_seconds = {wait}
interval_seconds = {wait}
deadline_seconds = 86400
submit = {{ path = "/tasks", id = "id" }}
cancel = {{ path = "/tasks/{{id}}/cancel" }}
[providers.album.poll]
path = "/tasks/{{id}}"
state = "status"
running = ["pending"]
succeeded = ["done"]
failed = ["failed"]
output = "report"
files = "photos"
"""
