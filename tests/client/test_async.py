import asyncio
import inspect
import os
import threading
import uuid

import pytest

from payonce_client import AUTO, AsyncClient, Client, JobFailed, async_client
from tests.samples.jobs import sample_job
from tests.stack.driver import VIDEO


def public(kind):
    return {name: it for name, it in vars(kind).items() if not name.startswith("_")}


def test_it_has_each_of_the_clients_methods_with_the_same_arguments():
    assert public(AsyncClient).keys() == public(Client).keys()
    for name, method in public(AsyncClient).items():
        if name != "url":
            assert inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method)
            theirs = [it for it in inspect.signature(getattr(Client, name)).parameters if it != "stop"]
            assert list(inspect.signature(method).parameters) == theirs


def test_tasks_that_run_one_request_pay_once(stack):
    prompt, seen = str(uuid.uuid4()), []

    async def note(job):
        seen.append(job.status)

    async def main():
        async with AsyncClient(stack.api_url, stack.api_key) as client:
            request = {"key": AUTO, "provider": "sume", "input": {"model": "m", "prompt": prompt}}
            jobs = await asyncio.gather(*(client.run(**request, on_update=note) for _ in range(3)))
            assert {it.id for it in jobs} == {it.id async for it in client.list(q=prompt)}
            assert await client.read(jobs[0]) == stack.simulators["sume"].result_of().data
            with pytest.raises(JobFailed):
                await client.run(key=AUTO, provider="selfie", input={"a": "[fail]"})

    asyncio.run(main())
    assert seen.count("succeeded") == 3
    assert [it.body["prompt"] for it in stack.simulators["sume"].ledger].count(prompt) == 1


def test_waits_hold_no_thread_and_end_when_canceled(stack, monkeypatch):
    monkeypatch.setattr(async_client, "_threads", pool := async_client.ThreadPoolExecutor(1))

    async def main():
        client = AsyncClient(stack.api_url, stack.api_key)
        waits = [asyncio.create_task(client.wait(sample_job())) for _ in range(500)]
        await asyncio.sleep(0)
        assert (await client.submit(key=str(uuid.uuid4()), **VIDEO)).created
        assert not any(it.done() for it in waits)
        for waiting in waits:
            waiting.cancel()
        await asyncio.wait(waits)
        assert all(it.cancelled() for it in waits)

    with pool:
        asyncio.run(main())


def test_a_task_that_is_canceled_while_its_file_is_read_pays_nothing(stack, client, monkeypatch, tmp_path):
    (tmp_path / "me.jpg").write_bytes(b"a photo")
    monkeypatch.setattr(async_client, "_threads", pool := async_client.ThreadPoolExecutor(1))
    reading, canceled = threading.Event(), threading.Event()

    class SlowPath(os.PathLike):
        def __fspath__(self):
            reading.set()
            canceled.wait()
            return str(tmp_path / "me.jpg")

    async def main():
        call = AsyncClient(stack.api_url, stack.api_key).run(key="canceled", preset="colors", file=SlowPath())
        task = asyncio.create_task(call)
        await asyncio.to_thread(reading.wait)
        task.cancel()
        await asyncio.wait([task])
        canceled.set()

    with pool:
        asyncio.run(main())
    assert client.lookup(["canceled"]) == {}
