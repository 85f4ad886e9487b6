"""The driver on the AWS home, on moto: for the inbox, Step Functions, events and IAM's grants."""

import json
import tomllib

from payonce_tools.dev.stack import LocalStack
from tests.harness import eventually
from tests.stack.driver import User


class EmulatedDriver(User, LocalStack):
    def __init__(self, toml, *, speed=100, **options):
        super().__init__(tomllib.loads(toml), speed=speed, **options)
        self.s3 = self.aws.client("s3")
        self.states = self.aws.client("stepfunctions")
        self.files_url = self.aws_endpoint

    def sweep(self):
        """Runs a sweep, and waits for the chores that it queues."""
        self.functions.invoke("sweep", {})
        sqs, queue = self.aws.client("sqs"), self.queues["chores"]
        empty = {"ApproximateNumberOfMessages": "0", "ApproximateNumberOfMessagesNotVisible": "0"}
        eventually(
            lambda: sqs.get_queue_attributes(QueueUrl=queue, AttributeNames=[*empty])["Attributes"] == empty
        )

    def as_cloudformation_stack(self, name):
        """Makes a stack with the construct's outputs, and gives the variables that lead a command to it."""
        settings = self.settings
        outputs = {
            "ApiUrl": self.api_url,
            "TableName": settings.table,
            "SecretPrefix": settings.secret_prefix,
            "Providers": ",".join(self.simulators),
            "InboxBucket": settings.inbox_bucket,
            "ResultsBucket": settings.results_bucket,
            "AlarmTopicArn": self.aws.client("sns").create_topic(Name=name)["TopicArn"],
        }
        template = {"Resources": {}, "Outputs": {f"Jobs{key}": {"Value": it} for key, it in outputs.items()}}
        self.aws.client("cloudformation").create_stack(StackName=name, TemplateBody=json.dumps(template))
        return {"AWS_ENDPOINT_URL": self.aws_endpoint}

    def put_file(self, key, data):
        return self.s3.put_object(Bucket=self.settings.inbox_bucket, Key=key, Body=data)["VersionId"]

    def stored(self, bucket, prefix=""):
        """Returns the keys of every version in the `inbox` or the `results` bucket."""
        listed = self.s3.list_object_versions(
            Bucket=getattr(self.settings, f"{bucket}_bucket"), Prefix=prefix
        )
        return [version["Key"] for version in listed.get("Versions", []) + listed.get("DeleteMarkers", [])]

    def read_result(self, key):
        return self.s3.get_object(Bucket=self.settings.results_bucket, Key=key)["Body"].read()

    def report(self, key):
        eventually(lambda: self.stored("results", f"reports/{key}.json"))
        return json.loads(self.read_result(f"reports/{key}.json"))

    def start_execution(self, request, **name):
        arn = self.settings.state_machine_arn
        return self.states.start_execution(stateMachineArn=arn, input=json.dumps(request), **name)[
            "executionArn"
        ]

    def executions(self):
        return self.states.list_executions(stateMachineArn=self.settings.state_machine_arn)["executions"]

    def ended(self, execution_arn):
        def described():
            execution = self.states.describe_execution(executionArn=execution_arn)
            return execution if execution["status"] != "RUNNING" else None

        return eventually(described)

    def history(self, execution_arn):
        return self.states.get_execution_history(executionArn=execution_arn)["events"]

    def table_text(self):
        return str(self.aws.client("dynamodb").scan(TableName=self.settings.table))

    def until_workflows_end(self):
        executions = eventually(self.executions)
        for execution in executions:
            self.ended(execution["executionArn"])
