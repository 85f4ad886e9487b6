"""A pytest plugin that records the permissions that the handlers use, since emulators do not enforce IAM.

pytest -p tests.infra.aws_calls --aws-calls=FOLDER
python -m tests.infra.least_privilege FOLDER
"""

import json
import os
import threading
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import pytest
from botocore import signers, xform_name
from botocore.client import BaseClient

from payonce.jobs import services
from payonce_tools.host.functions import running

_BYTES_ONLY = {"TaggingDirective": "REPLACE", "AnnotationDirective": "EXCLUDE"}


class Need(NamedTuple):
    """A permission that a call needs.

    The resource is the one that `setting` names, followed by `rest`. `context` is for conditions.
    """

    action: str
    setting: str
    rest: str = ""
    context: tuple[str, str] | None = None


def needs(service, operation, params, settings):
    """Returns the permissions that a call needs. An unknown call needs one that no policy has."""
    names = {value: name for name, value in asdict(settings).items()}
    if service == "dynamodb":  # On moto, the table has the deployment's name.
        names[settings.table] = "table"

    def on(action, name, rest="", context=None):
        return Need(action, names.get(name, f"unknown {name}"), rest, context)

    def read(place):
        action = "s3:GetObjectVersion" if place.get("VersionId") else "s3:GetObject"
        return on(action, place["Bucket"], f"/{place['Key']}")

    def on_object(action, key=None):
        return on(action, params["Bucket"], f"/{key or params['Key']}")

    match service, operation:
        case "dynamodb", "get_item" | "put_item" | "update_item" | "delete_item" | "query":
            index = f"/index/{params['IndexName']}" if "IndexName" in params else ""
            return [on(f"dynamodb:{_pascal(operation)}", params["TableName"], index)]
        case "dynamodb", "batch_get_item":
            return [on("dynamodb:BatchGetItem", table) for table in params["RequestItems"]]
        case "dynamodb", "transact_write_items":
            parts = [part for item in params["TransactItems"] for part in item.items()]
            return [on(f"dynamodb:{kind}Item", write["TableName"]) for kind, write in parts]
        # Without s3:ListBucket, a HEAD of a missing key is a 403 and not a 404. A test shows that will do.
        case "s3", "get_object" | "head_object":
            return [read(params)]
        case "s3", "put_object" | "create_multipart_upload" | "upload_part" | "complete_multipart_upload":
            return [on_object("s3:PutObject")]
        case "s3", "abort_multipart_upload":
            return [on_object("s3:AbortMultipartUpload")]
        # Any other copy also reads and writes tags or annotations.
        case "s3", "copy_object" if params.items() >= _BYTES_ONLY.items() and "Tagging" not in params:
            return [read(params["CopySource"]), on_object("s3:PutObject")]
        case "s3", "list_object_versions":
            return [
                on("s3:ListBucketVersions", params["Bucket"], "", ("s3:prefix", params.get("Prefix", "")))
            ]
        # S3's reference asks for DeleteObject always, and for DeleteObjectVersion as well for a version.
        case "s3", "delete_objects":
            doomed = params["Delete"]["Objects"]
            return [on_object("s3:DeleteObject", it["Key"]) for it in doomed] + [
                on_object("s3:DeleteObjectVersion", file["Key"]) for file in doomed if "VersionId" in file
            ]
        case "sqs", "send_message" | "send_message_batch" | "change_message_visibility":
            return [on(f"sqs:{_pascal(operation.removesuffix('_batch'))}", params["QueueUrl"])]
        case "stepfunctions", "start_execution":
            return [on("states:StartExecution", params["stateMachineArn"])]
        case "stepfunctions", "describe_execution":
            machine, _, name = params["executionArn"].replace(":execution:", ":stateMachine:").rpartition(":")
            return [on("states:DescribeExecution", machine, f":{name}")]
        case "stepfunctions", "send_task_success":
            return [on("states:SendTaskSuccess", settings.state_machine_arn)]
        case "events", "put_events":
            return [
                on("events:PutEvents", entry["EventBusName"], "", ("events:source", entry["Source"]))
                for entry in params["Entries"]
            ]
        case "secretsmanager", "get_secret_value" if params["SecretId"].startswith(settings.secret_prefix):
            rest = params["SecretId"].removeprefix(settings.secret_prefix)
            return [on("secretsmanager:GetSecretValue", settings.secret_prefix, rest)]
    return [Need(f"{service}:{_pascal(operation)}", "unknown to tests/infra/aws_calls.py")]


def _pascal(name):
    return name.title().replace("_", "")


class Recorder:
    def __init__(self, folder):
        self._path = Path(folder).resolve() / f"{os.getpid()}.jsonl"  # Tests change directory.
        self._seen = set()
        self._lock = threading.Lock()

    def install(self, patch):
        call, url, post = (
            BaseClient._make_api_call,
            signers.generate_presigned_url,
            signers.generate_presigned_post,
        )

        def make_api_call(client, operation, params):
            self._note(client, xform_name(operation), params)
            return call(client, operation, params)

        # Whoever holds a signed link acts with the signer's rights.
        def presigned_url(client, ClientMethod, Params, *more, **options):
            self._note(client, ClientMethod, Params)
            return url(client, ClientMethod, Params, *more, **options)

        def presigned_post(client, Bucket, Key, *more, **options):
            self._note(client, "put_object", {"Bucket": Bucket, "Key": Key})
            return post(client, Bucket, Key, *more, **options)

        patch.setattr(BaseClient, "_make_api_call", make_api_call)
        patch.setattr(signers, "generate_presigned_url", presigned_url)
        patch.setattr(signers, "generate_presigned_post", presigned_post)

    def _note(self, client, operation, params):
        if (function := running.get()) is None:
            return
        settings = services.installed.get().home.settings
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        with self._lock:
            for need in needs(client.meta.service_model.service_name, operation, params, settings):
                if (function, need) not in self._seen:
                    self._seen.add((function, need))
                    with self._path.open("a", encoding="utf-8") as file:
                        print(json.dumps([function, need, test]), file=file)


def recorded(folder):
    """Gives each function, what it needed, and the test that was running."""
    for path in sorted(Path(folder).glob("*.jsonl")):
        for function, (*need, context), test in map(json.loads, path.read_text("utf-8").splitlines()):
            yield function, Need(*need, context and tuple(context)), test


def pytest_addoption(parser):
    parser.addoption("--aws-calls", metavar="FOLDER", help="Record the handlers' AWS calls here.")


def pytest_configure(config):
    if folder := config.getoption("--aws-calls"):
        Path(folder).mkdir(parents=True, exist_ok=True)
        # Only the main process clears the folder, and it does so before xdist's workers start.
        if not hasattr(config, "workerinput"):
            for earlier in Path(folder).glob("*.jsonl"):
                earlier.unlink()
        patch = pytest.MonkeyPatch()
        Recorder(folder).install(patch)
        config.add_cleanup(patch.undo)
