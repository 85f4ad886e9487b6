"""Uploads a sheet to a `Driver`, and reads what came of it."""

import json

from tests.harness import eventually


def upload(stack, name, data, status="taken", preset="clip"):
    """Puts a sheet in the bucket, and gives the report on that version once it has this status."""
    key = f"batches/{preset}/{name}"
    return report_on(
        stack, key, stack.put_file(key, data.encode() if isinstance(data, str) else data), status
    )


def report_on(stack, key, version, status):
    def arrived():
        report = stack.report(key)
        if report["version"] != version:
            return None
        assert report["status"] in (status, "taking", "waiting_for_files"), json.dumps(report)
        return report if report["status"] == status else None

    return eventually(arrived)


def job_ids(report):
    return [row["job_id"] for row in report["rows"]]


def charges(stack):
    """Counts the charges in the provider's ledger, once every job has ended."""
    eventually(stack.all_have_ended)
    return len(stack.provider.ledger)
