"""A command's connection to a deployment at a URL. embedded.py extends it for a data folder."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from payonce.homes.embedded import folder
from payonce.net.guard import is_loopback
from payonce_client import Job, PayonceError, Refused, ResultFile, job_request
from payonce_client.homes import url_is_set
from payonce_client.waiting import JOB_GOES_ON
from payonce_tools.connection.api import CommandClient
from payonce_tools.terminal import output


class Connection(CommandClient):
    """A client for a deployment that runs its jobs whether or not this command does."""

    # A command sets this to what the user can run to go on without paying again, for its last message.
    again: str | None = None

    @property
    def after_stopping(self) -> str:
        return JOB_GOES_ON

    @property
    def where(self) -> str:
        """Says where this connection pays, in words that can end a sentence."""
        return f"through {self.url}"

    @property
    def runs_by_itself(self) -> bool:
        """Says whether the deployment sends its recorded jobs with no command running."""
        return True

    def point_out_another_home(self) -> None:
        """Warns if PAYONCE_URL hides a data folder.

        A variable that was left set is easy to forget, and both homes may have a preset of the same name.
        """
        if url_is_set() and (here := folder.find(Path.cwd())):
            output.note(f"PAYONCE_URL is set, so this works {self.where}, and not in {here}.", "yellow")

    def take_on(self, jobs: Iterable[Job]) -> bool:
        """Makes this command responsible for sending these jobs.

        Returns True if they cannot finish without it.
        """
        return False

    def warning_for(self, *, provider: str | None = None, preset: str | None = None) -> str | None:
        """Prints and returns the deployment's warning, if it could pay this provider twice."""
        if not is_loopback(self.url):  # Only `payonce dev` has warnings.
            return None
        try:
            warnings = {listed.name: listed.warning for listed in self.providers_once()}
            if preset and any(warnings.values()):
                used = (name for it in self.presets().presets if it.name == preset for name in it.providers)
                provider = next(filter(warnings.get, used), None)
        except PayonceError:  # A token may not list providers, and the submit itself will report an outage.
            return None
        if warning := warnings.get(provider or ""):
            output.note(f"Warning: {warning}", "bold red")
        return warning

    def check_with_catalog(self, key: str, request: Mapping[str, Any], choice: str | None) -> None:
        """Raises Refused if the provider's catalogue rules the request out, before a job has its key.

        Creating a job on AWS asks no catalogue. Whatever else is wrong, creating the job will report.
        """
        try:
            plan = self.plan_once(key, job_request.body({**request, "if_outdated": choice}, str))
        except PayonceError:
            return
        is_to_pay = plan.state == "new" or choice == "redo"
        if is_to_pay and plan.refusal and plan.refusal.code in ("invalid_input", "model_retired"):
            raise Refused(plan.refusal.code, plan.refusal.message, status=422)

    def check_can_pay(self, provider: str) -> None:
        """Raises if it is known already that a new job there would be refused."""

    def check_can_wait(self, *jobs: Job) -> None:
        """Raises Failure if nothing that is running would ever move one of these on."""

    def place_of(self, file: ResultFile) -> str:
        return f"{file.bucket}/{file.key}" if file.bucket == folder.NAME else f"s3://{file.bucket}/{file.key}"
