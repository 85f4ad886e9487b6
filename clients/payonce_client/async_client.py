"""`Client` for asyncio. A call borrows a thread while it is on the network, and a wait's pauses hold none."""

import asyncio
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from payonce_client import transport
from payonce_client.client import Client, Filters, SubmittedJob, result_of
from payonce_client.job_request import Auto, JobRequest
from payonce_wire import Job

P = ParamSpec("P")
T = TypeVar("T")

# The event loop's own pool has so few threads that a handful of downloads would fill it.
_threads = ThreadPoolExecutor(64, thread_name_prefix="payonce-client")


async def _in_a_thread(call: Callable[[], T]) -> T:
    """Runs a blocking call in a thread.

    Once the task is canceled, the call sends no further request, and a transfer stops at its next chunk.
    """
    context, canceled = contextvars.copy_context(), threading.Event()
    context.run(transport.canceled.set, canceled)
    try:
        return await asyncio.get_running_loop().run_in_executor(_threads, context.run, call)
    finally:
        canceled.set()


def _awaitable(
    method: Callable[Concatenate[Client, P], T],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def call(self: "AsyncClient", /, *arguments: P.args, **options: P.kwargs) -> T:
        return await _in_a_thread(lambda: method(self.blocking, *arguments, **options))

    functools.update_wrapper(call, method)
    return call


class AsyncClient:
    """The methods of `Client`, awaited. To stop a wait, cancel its task: the job goes on."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        self.blocking = Client(url, token, folder=folder)  # Code that is not async can use this.

    @property
    def url(self) -> str:
        return self.blocking.url

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def run(
        self,
        *,
        key: str | Auto,
        timeout: float | None = 3600,
        on_update: Callable[[Job], object] | None = None,
        **request: Unpack[JobRequest],
    ) -> SubmittedJob:
        """Submits, waits, and returns the job with its saved result. Any other ending raises NoResult."""
        job = await self.submit(key=key, **request)
        return result_of(job, await self.wait(job, timeout=timeout, on_update=on_update))

    async def wait(
        self,
        job: Job | str,
        *,
        timeout: float | None = 3600,
        on_update: Callable[[Job], object] | None = None,
    ) -> Job:
        """Returns the job once it has ended or needs attention. `on_update` may be a coroutine function."""
        wait = self.blocking._wait_for(job, timeout)
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with suppress(RuntimeError):  # The loop may have been closed with this wait unfinished.
                loop.call_soon_threadsafe(woken.set)

        # This may start payonce in the process, which is too slow for the loop's own thread.
        with await _in_a_thread(lambda: wait.waking(wake)):
            while True:
                pause = wait.pause
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await woken.wait()
                woken.clear()
                if (now := await _in_a_thread(wait.poll)) is None:
                    continue
                if on_update and inspect.isawaitable(told := on_update(now)):
                    await told
                if not now.active:
                    return now

    async def list(self, **filters: Unpack[Filters]) -> AsyncIterator[Job]:
        """Yields every job that matches, newest first, to `async for`."""
        jobs = self.blocking.list(**filters)
        while job := await _in_a_thread(lambda: next(jobs, None)):
            yield job

    close = _awaitable(Client.close)
    submit = _awaitable(Client.submit)
    key_for = _awaitable(Client.key_for)
    estimates = _awaitable(Client.estimates)
    retry_estimates = _awaitable(Client.retry_estimates)
    plan = _awaitable(Client.plan)
    batches = _awaitable(Client.batches)
    withdraw = _awaitable(Client.withdraw)
    get = _awaitable(Client.get)
    page = _awaitable(Client.page)
    attention = _awaitable(Client.attention)
    lookup = _awaitable(Client.lookup)
    resume = _awaitable(Client.resume)
    restore = _awaitable(Client.restore)
    retry = _awaitable(Client.retry)
    pick = _awaitable(Client.pick)
    resolve = _awaitable(Client.resolve)
    preview_link = _awaitable(Client.preview_link)
    unlink = _awaitable(Client.unlink)
    cancel = _awaitable(Client.cancel)
    delete = _awaitable(Client.delete)
    erase_user = _awaitable(Client.erase_user)
    upload = _awaitable(Client.upload)
    download = _awaitable(Client.download)
    read = _awaitable(Client.read)
    me = _awaitable(Client.me)
    presets = _awaitable(Client.presets)
    providers = _awaitable(Client.providers)
    check_provider = _awaitable(Client.check_provider)
    models = _awaitable(Client.models)
    model = _awaitable(Client.model)
    check_model = _awaitable(Client.check_model)
    continue_provider = _awaitable(Client.continue_provider)
    usage = _awaitable(Client.usage)
    spend = _awaitable(Client.spend)
    caps = _awaitable(Client.caps)
    create_token = _awaitable(Client.create_token)
    create_key = _awaitable(Client.create_key)
    list_keys = _awaitable(Client.list_keys)
    revoke_key = _awaitable(Client.revoke_key)
    callback_secret = _awaitable(Client.callback_secret)
