"""A submit in a process of its own."""

from payonce_tools.simulator import Delay
from tests.harness import eventually

SUBMIT = "submit --preset {0} -p prompt={1} --key {1} --json".format


def stopped_in_mid_submit(project, kind, blow, key="a"):
    """Starts a submit, and sends it the signal `blow` once the provider has charged and not yet answered."""
    provider = project.simulators[kind]
    provider.inject("submit", Delay(3))
    command = project.start(SUBMIT(kind, key))
    eventually(lambda: provider.ledger)
    command.send_signal(blow)
    return command
