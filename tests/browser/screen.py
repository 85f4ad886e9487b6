"""The product's own page, used through its labels and roles as a person would."""

from playwright.sync_api import expect

from tests.browser.phone import script, set_hidden, until
from tests.programs import ROOT

_AXE = ROOT / "node_modules" / "axe-core" / "axe.min.js"


class Screen:
    def __init__(self, page):
        self.page = page
        self.faults = []
        self._devtools = page.context.new_cdp_session(page)
        page.on("pageerror", lambda error: self.faults.append(str(error)))
        page.expose_function("reportViolation", lambda text: self.faults.append(text))
        page.add_init_script(
            "addEventListener('securitypolicyviolation',"
            " (it) => reportViolation(`${it.effectiveDirective} ${it.blockedURI}`))"
        )
        self.set_animation_speed(20)

    def set_animation_speed(self, times):
        """Sets how fast animations play. A dialog's buttons take no tap until its animation has ended."""
        self._devtools.send("Animation.setPlaybackRate", {"playbackRate": times})

    def sign_in(self, url, key, place=""):
        self.url = url
        self.page.goto(f"{url}/{place}")
        self.page.get_by_label("API key or token").fill(key)
        self.press("Sign in")
        expect(self.button("Sign out")).to_be_visible()

    def go(self, place, heading):
        self.page.goto(f"{self.url}/{place}")
        expect(self.page.get_by_role("heading", level=1)).to_have_text(heading)

    def open_job(self, job):
        self.page.goto(f"{self.url}/#/jobs/{job['id']}")
        self.shows(job["id"])

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def confirm(self, name):
        self.page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()

    def shows(self, text):
        expect(self.page.get_by_role("main")).to_contain_text(text)

    def has_status(self, label):
        expect(self.page.locator("main > .title .badge")).to_have_text(label)

    @property
    def job(self):
        """Waits until the page's address names a job, and returns a job that has only that id."""
        self.page.wait_for_url("**/#/jobs/job_*")
        return {"id": self.page.url.rpartition("/")[2].partition("?")[0]}

    def lacks(self, text):
        expect(self.page.locator("body")).not_to_contain_text(text)

    def until(self, check):
        return until(self.page, check)

    def script(self, path, *faults):
        return script(self.page, self.url + path, *faults)

    def wake(self):
        """Makes the view read its data now, as it does when a person returns, and not at its next timer."""
        set_hidden(self.page, False)

    def start_video(self, prompt="a cat"):
        self.page.get_by_label("Prompt").fill(prompt)
        self.press("Start job")

    def accessibility_problems(self):
        if not self.page.evaluate("'axe' in window"):
            self.page.evaluate(_AXE.read_text(encoding="utf-8"))
        # Without `preload`, axe would fetch the style sheets in a way that the policy forbids.
        found = self.page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] })")["violations"]
        problems = [f"{it['id']}: {node['html']}" for it in found for node in it["nodes"]]
        too_wide = self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
        return problems + (["scrolls sideways"] if too_wide else [])
