"""Double charges and forgotten jobs under faults: payonce, the usual patterns, and the vendors' SDKs.

python -m bench.faults [--jobs N] [--seed N]
"""

import argparse
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor

from bench.faults import rivals, sdks
from bench.tables import print_table
from tests.faults import ours, policies
from tests.faults.storm import RATE
from tests.providers.vendor_sdks import VENDORS
from tests.tally import Tally

PROVIDERS = {"sume": "Keys (Sume)", "luma": "No keys (Luma)", "fal": "No keys, webhook (fal)"}
RIVALS = {"Retry loop": False, "Powertools decorator": True}
# The SDKs use real sockets, which are slow, and this many jobs are enough at a fault rate of 10%.
_SDK_JOBS = 200
_FIRST_BATCH_JOBS = 200
_STORM_COLUMNS = (
    "Charges",
    "Double charges",
    "Forgotten",
    "Results",
    "For a person",
    "of them paid",
    "expired",
)

Runs = dict[tuple[str, str], Future[Tally]]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.faults", description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args(arguments)
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    sdk_jobs = min(options.jobs, _SDK_JOBS)
    batch_jobs = min(options.jobs, _FIRST_BATCH_JOBS)
    with ProcessPoolExecutor() as pool:
        storms = _start_storms(pool, options.jobs, options.seed)
        unattended = _start_policies(pool, options.jobs, options.seed)
        losses = [_start_losses(pool, loss, sdk_jobs, options.seed) for loss in sdks.LOSSES]
        batches = {
            title: pool.submit(ours.in_a_new_account, provider, batch_jobs, options.seed)
            for provider, title in PROVIDERS.items()
        }

    print_table(
        f"{options.jobs:,} jobs, with {RATE:.0%} of all calls faulted",
        ["Provider", "Client", *_STORM_COLUMNS],
        ([*names, *_storm_cells(run.result())] for names, run in storms.items()),
    )
    outcomes = {title: run.result() for title, run in unattended.items()}
    print_table(
        "Chains and policies, under the same faults",
        ["", "Jobs", "Charges", "Unasked", "Forgotten", "Extra", "Succeeded", "For a person", "Fell back"],
        ([title, *(f"{count:,}" for count in it)] for title, it in outcomes.items()),
    )
    print_table(
        f"{sdk_jobs:,} jobs, with {RATE:.0%} of submit replies lost after the charge",
        ["Vendor", "Client", *(f"{it}: {column}" for it in sdks.LOSSES for column in ("charges", "lost"))],
        (
            [*names, *(cell for runs in losses for cell in _loss_cells(runs[names].result()))]
            for names in losses[0]
        ),
    )
    first_batches = {title: run.result() for title, run in batches.items()}
    print_table(
        f"{batch_jobs:,} jobs, with Lambda's concurrency at {ours.NEW_ACCOUNT_CONCURRENCY}",
        ["Provider", "Throttled invocations", "Charges", "Results", "For a person"],
        (
            [
                title,
                *(f"{count:,}" for count in (throttles, tally.charges, tally.results, tally.for_a_person)),
            ]
            for title, (tally, throttles) in first_batches.items()
        ),
    )
    own = [it for it, _ in first_batches.values()] + [
        run.result() for runs in (storms, *losses) for (_, client), run in runs.items() if client == "payonce"
    ]
    broken = [it.double_charges + it.forgotten for it in own]
    if any(broken) or any(it.unasked or it.forgotten for it in outcomes.values()):
        raise SystemExit("payonce paid twice or forgot a job.")


def _start_storms(pool: Executor, jobs: int, seed: int) -> Runs:
    # The long runs go first.
    own = {provider: pool.submit(ours.in_a_storm, provider, jobs, seed) for provider in PROVIDERS}
    runs: Runs = {}
    for provider, title in PROVIDERS.items():
        runs[title, "payonce"] = own[provider]
        for passes_key in (True, False) if provider == "sume" else (False,):
            for rival, powertools in RIVALS.items():
                runs[title, rival + (", passing a key" if passes_key else "")] = pool.submit(
                    rivals.in_a_storm, provider, jobs, seed, powertools=powertools, passes_key=passes_key
                )
    return runs


def _start_policies(pool: Executor, jobs: int, seed: int) -> dict[str, Future[policies.PolicyTally]]:
    chains = max(1, jobs // 5)
    return {
        "`on_unconfirmed`, no keys": pool.submit(policies.on_unconfirmed, jobs, seed),
        "Fallback from no keys": pool.submit(policies.fallback, jobs, seed),
        "3-step chains, keys": pool.submit(policies.chains, "sume", chains, seed),
        "3-step chains, no keys": pool.submit(policies.chains, "luma", chains, seed),
    }


def _start_losses(pool: Executor, loss: str, jobs: int, seed: int) -> Runs:
    runs: Runs = {}
    for vendor in VENDORS:
        runs[vendor, "payonce"] = pool.submit(sdks.with_payonce, vendor, loss, jobs, seed)
        for client, retries in (("SDK, defaults", True), ("SDK, retries off", False)):
            runs[vendor, client] = pool.submit(sdks.with_sdk, vendor, loss, jobs, seed, retries=retries)
    return runs


def _storm_cells(tally: Tally) -> list[str]:
    return [f"{count:,}" for count in tally]


def _loss_cells(tally: Tally) -> list[str]:
    flagged = f" ({tally.for_a_person} for a person)" if tally.for_a_person else ""
    return [str(tally.charges), f"{tally.forgotten}{flagged}"]


if __name__ == "__main__":
    main()
