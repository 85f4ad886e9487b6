"""Carries a data folder's keys, jobs, results and spending to a deployment. Every step is safe to repeat."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal, NamedTuple

from msgspec.structs import replace

from payonce.core.errors import Rejected
from payonce.core.job import InputFile, Job, SavedFile
from payonce.core.rules import chains
from payonce.homes.embedded.home import EmbeddedHome
from payonce.homes.interfaces import NEW, Bucket, ConditionFailed, Item, Key, Put, Table, Update
from payonce.homes.schema import TTL_ATTRIBUTE
from payonce.jobs.services import Services
from payonce.store import batches, migrations, provider_ids, spend_records, uploads
from payonce.store.blobs import records_prefix, results_prefix
from payonce.store.jobs import job_id_of, job_key
from payonce_tools.host import savers
from payonce_wire import media_types

Outcome = Literal["carried", "there_already", "held_by_both"]

_JOBS_AT_ONCE = 8
_OWN_FIELDS = ("pk", "sk", "format")


class Destination(NamedTuple):
    api_url: str
    table: Table
    inbox: Bucket
    results: Bucket


def migrate(
    home: EmbeddedHome, svc: Services, to: Destination, on_job: Callable[[int, int], None]
) -> dict[Outcome, list[Job]]:
    if home.table.successor not in (None, to.api_url):
        message = (
            f"This folder has been migrated to {home.table.successor}. "
            "With a second copy, both deployments could pay for the same job."
        )
        raise Rejected("migrated", message)
    # The jobs are announced first, so that after any crash the deployment refuses the keys that it lacks.
    migrations.begin(to.table, to.results, home.deployment, announced := _job_ids(home))
    # The folder is sealed before any job is carried, or one could start here after its key was passed over.
    if active := home.table.seal(to.api_url):
        migrations.end(to.table, home.deployment)
        advice = "Let `payonce serve` finish them, or cancel them."
        if savers.running(home.folder):
            advice += " A background saver is finishing those that are paid for."
        raise Rejected("jobs_active", f"This folder still has active jobs: {active}. {advice}")
    # A saver may still be finishing its last job's chores, which would change that job as it is carried.
    savers.stop_all(home.folder)
    if (ids := _job_ids(home)) != announced:
        migrations.begin(to.table, to.results, home.deployment, ids)

    # Spend records go before their jobs, since a job that goes on at the deployment changes its record.
    _copy(home.table.scan(spend_records.PREFIX), to.table)
    # Chains go last, since one that arrived before its steps would take them for expired.
    chain_ids = {job_id for job_id in ids if svc.jobs.require(job_id).chain}
    rounds = [job_id for job_id in ids if job_id not in chain_ids], sorted(chain_ids)
    outcomes: dict[Outcome, list[Job]] = defaultdict(list)
    with _threads() as pool:
        carried = (it for some in rounds for it in pool.map(partial(_carry_job, svc, to), some))
        for done, (outcome, job) in enumerate(carried, 1):
            outcomes[outcome].append(job)
            on_job(done, len(ids))
    pointers = list(home.table.scan(batches.PARTITIONS))
    for rows in (pointer["object"] for pointer in pointers if not to.table.get(Key.of(pointer))):
        to.results.write(rows, home.results.read(rows), "application/json")
    _copy((*pointers, *home.table.scan("keys"), *home.table.scan("durations#")), to.table)
    for item in home.table.scan("usage#"):
        _add_usage(to.table, item, home.deployment)
    migrations.end(to.table, home.deployment)
    return outcomes


def _job_ids(home: EmbeddedHome) -> list[str]:
    return [job_id_of(item) for item in home.table.scan("job#") if item["sk"] == "job"]


def _copy(items: Iterable[Item], table: Table) -> None:
    def put(item: Item) -> None:
        with suppress(ConditionFailed):
            table.write(Put(Key.of(item), _fields(item), when=[NEW]))

    with _threads() as pool:
        list(pool.map(put, items))


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    """Gives a thread pool that drops the work it has not begun after an error or a Ctrl-C."""
    pool = ThreadPoolExecutor(_JOBS_AT_ONCE)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _carry_job(svc: Services, to: Destination, job_id: str) -> tuple[Outcome, Job]:
    job = svc.jobs.require(job_id)
    if (theirs := to.table.get(job_key(job_id))) is not None:
        return "there_already" if theirs["created_at"] == job.created_at else "held_by_both", job

    # The files go first, so that no job is ever there without them.
    saved = svc.blobs.get(job.result.files, list[SavedFile]) if job.result.files else []
    types = {it.key: it.content_type for it in saved}
    for prefix in (records_prefix(job_id), results_prefix(job_id)):
        for file in svc.home.results.versions(prefix):
            content_type = types.get(file.key) or media_types.of_name(file.key)
            to.results.write(file.key, svc.home.results.read(file.key), content_type)
    inputs = tuple(it if job.request.inputs_gone else _carry_input(svc, to, it) for it in job.request.inputs)

    moved = job.with_request(inputs=inputs).with_attempt(slot=False)
    # One of its steps may have moved on at the deployment before the chain was there to be woken.
    if job.chain and chains.follows_its_steps(job):
        moved = chains.wake(moved, job.updated_at)
    item: Item = svc.jobs.item_for(moved) | {"write_id": "migrated"}
    writes = [
        Put(job_key(job_id), item, when=[NEW]),
        *(() if job.request.inputs_gone else uploads.writes(None, moved)),
    ]
    try:
        try:
            to.table.write(*writes, *provider_ids.writes(None, moved))
        except provider_ids.ProviderJobTaken:
            # Somebody has linked that provider's job at the deployment, and this key must still be carried.
            to.table.write(*writes)
    except ConditionFailed:
        return _carry_job(svc, to, job_id)
    return "carried", job


def _carry_input(svc: Services, to: Destination, file: InputFile) -> InputFile:
    if file.is_result or (ours := svc.home.inbox.head(file.key, file.version)) is None:
        return file
    if (theirs := to.inbox.head(file.key)) is None:
        to.inbox.write(file.key, svc.home.inbox.read(file.key, file.version), ours.content_type)
        theirs = to.inbox.head(file.key)
    return replace(file, version=theirs.version) if theirs else file


def _add_usage(table: Table, item: Item, deployment: str) -> None:
    """Adds the folder's usage to the deployment's, with a mark that stops it from being added twice."""
    counters, expiry = _fields(item), {TTL_ATTRIBUTE: item[TTL_ATTRIBUTE]}
    del counters[TTL_ATTRIBUTE]
    with suppress(ConditionFailed):
        table.write(
            Put(Key(f"migrated#{deployment}", f"{item['pk']}#{item['sk']}"), expiry, when=[NEW]),
            Update(Key.of(item), set=expiry, add=counters),
        )


def _fields(item: Item) -> Item:
    return {name: value for name, value in item.items() if name not in _OWN_FIELDS}
