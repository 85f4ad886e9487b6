import pytest

from payonce_tools.simulator import Drop
from tests.browser.deployment import PHOTO, VIDEO
from tests.harness import eventually
from tests.stack.driver import ANALYSIS


@pytest.fixture(scope="module")
def jobs(shared_stack):
    stack = shared_stack
    stack.selfie.inject("submit", Drop())
    broke = {"provider": "runway", "endpoint": "text_to_video", "input": {"promptText": "[no-funds]"}}
    failed = stack.finish(stack.submit({"preset": "video", "params": {"prompt": "[fail]"}}))
    stack.act(failed, "retry")
    held = stack.submit(broke)
    eventually(lambda: stack.get(held)["blocker"])
    return [
        stack.finish(stack.submit(VIDEO | {"tags": {"t" * 40: "long" * 30}}, key="long" * 60)),
        stack.until(failed, "running"),
        held,
        stack.until(stack.submit(ANALYSIS), "unconfirmed"),
    ]


@pytest.mark.parametrize(("theme", "width"), [("light", 320), ("dark", 1200)])
def test_no_view_has_an_axe_violation_or_scrolls_sideways(screen, shared_stack, jobs, theme, width):
    page, stack, problems = screen.page, shared_stack, {}
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 800})

    def check(view):
        problems[view] = screen.accessibility_problems()

    page.goto(stack.api_url)
    screen.shows("Sign in")
    check("sign in")
    screen.sign_in(stack.api_url, stack.api_key)
    screen.press("Add a tag")
    page.get_by_label("Every type").check()
    page.get_by_label("Mask").set_input_files(PHOTO)
    page.get_by_role("img", name="Preview").wait_for()
    check("new job")
    screen.go(f"#/new?like={jobs[0]['id']}", "Edit and run")
    check("edit and run")
    for tab in ("Jobs", "Attention", "Spend", "Providers"):
        screen.go(f"#/{tab.lower()}", tab)
        check(tab)
    page.context.set_offline(True)
    screen.button("Try now").wait_for()
    check("offline")
    page.context.set_offline(False)
    screen.go("#/jobs?view=gallery&preset=video", "Jobs")
    page.get_by_role("button", name="Filters").click()
    page.locator(".gallery canvas").wait_for()
    check("gallery and filters")
    screen.go("#/jobs/missing", "That could not be loaded")
    check("missing job")
    for job in jobs:
        screen.open_job(job)
        check(job["status"])
    screen.press("Resubmit")
    page.get_by_role("dialog").wait_for()
    check("dialog")

    assert {view: found for view, found in problems.items() if found} == {}
