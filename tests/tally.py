"""What a run cost, counted in the provider's ledger."""

import json
import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from payonce_tools.simulator import Charge

_MARK = re.compile(r"fox number \d+")


def prompt(number: int) -> str:
    """Returns a prompt that ties a charge to the job that was meant, whatever the client recorded."""
    return f"fox number {number}"


def prompt_of(charge: Charge) -> str:
    return str(_MARK.findall(json.dumps(charge.body))[0])


class Tally(NamedTuple):
    charges: int
    double_charges: int  # This counts the charges beyond each job's first.
    forgotten: int  # This counts charges whose id the client never had, for jobs that it does not flag.
    results: int
    for_a_person: int
    for_a_person_and_paid: int
    # This counts the paid jobs left to a person whose id was known, and whose result was gone before it was
    # saved.
    expired: int = 0


def tally(ledger: list[Charge], known_ids: Collection[str], results: int, flagged: Collection[str]) -> Tally:
    """Tallies a run's charges. `flagged` has the prompts of the jobs that the client says need a person."""
    charged = Counter(map(prompt_of, ledger))
    forgotten = [it for it in ledger if it.provider_job_id not in known_ids and prompt_of(it) not in flagged]
    paid = sum(it in charged for it in flagged)
    return Tally(len(ledger), len(ledger) - len(charged), len(forgotten), results, len(flagged), paid)
