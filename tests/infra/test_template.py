"""What the construct makes, with its default options."""

import json
import re
from dataclasses import fields
from typing import get_args

import pytest

from payonce.api import provider_routes
from payonce.core import limits
from payonce.homes.aws.home import Settings
from payonce.homes.aws.table import table_definition
from payonce.homes.schema import TTL_ATTRIBUTE
from payonce.homes.telemetry import Metric
from tests.infra import least_privilege, templates
from tests.infra.aws_calls import Need
from tests.infra.commands import PAYONCE
from tests.programs import ROOT, run

DEFINITION = ROOT / "infra/payonce_cdk/workflow.asl.json"

# One worker runs these tests, since the CDK takes seconds to start.
pytestmark = pytest.mark.xdist_group("cdk")


@pytest.fixture
def template():
    return templates.usual()[1]


def test_what_holds_data_keeps_its_logical_id_since_a_new_one_would_replace_it(template):
    kinds = ("DynamoDB::Table", "S3::Bucket", "SecretsManager::Secret", "SQS::Queue")
    kinds += ("StepFunctions::StateMachine", "ApiGatewayV2::Api")
    assert {name for kind in kinds for name in template.all(kind)} == {
        "JobsApiHttp2BA79D1B",
        "JobsQueuesCallbacks30808605",
        "JobsQueuesCallbacksDeadBF81AC46",
        "JobsQueuesChores0B3F14AC",
        "JobsQueuesChoresDead4EDB589E",
        "JobsQueuesInboxD8FB5957",
        "JobsQueuesInboxDeadF3F7EFC3",
        "JobsSecretsCallbacksCB4C7E07",
        "JobsSecretsProviderreplicate8EA3733F",
        "JobsSecretsProvidersumeA314B5D9",
        "JobsStorageInboxE5869567",
        "JobsStorageResults989183D3",
        "JobsStorageTable74CA0759",
        "JobsWorkflowStateMachine902C3E02",
    }


def test_the_key_schema_never_changes_since_that_would_replace_the_table(template):
    table = template.one("DynamoDB::Table")
    types = {it["AttributeName"]: it["AttributeType"] for it in table["AttributeDefinitions"]}

    def keys(holder):
        return " ".join(f"{it['AttributeName']}:{types[it['AttributeName']]}" for it in holder["KeySchema"])

    assert keys(table) == "pk:S sk:S"
    assert {it["IndexName"]: keys(it) for it in table["GlobalSecondaryIndexes"]} == {
        "by_time": "kind:S created_at:N",
        "by_status": "status:S created_at:N",
        "by_owner": "owner:S created_at:N",
        "by_owner_status": "owner_status:S created_at:N",
        "by_key": "caller_key:S created_at:N",
        "work": "lane:S lane_at:N",
    }


def test_the_names_that_keys_and_secrets_depend_on_never_change(template):
    settings = template.settings()
    assert settings["deployment"] == "PayOnce/Jobs/111122223333/eu-west-1"
    assert settings["state_machine_arn"].endswith(":payonce-Jobs-0a1b2c3d-0000-4000-8000-0123456789ab")
    values = {
        secret["Name"]: secret.get("SecretString") or secret["GenerateSecretString"]
        for secret in template.all("SecretsManager::Secret").values()
    }
    # A change to any of these would make CloudFormation overwrite the stored secret.
    assert values == {
        "payonce/PayOnce/Jobs/providers/sume": '{"api_key":""}',
        "payonce/PayOnce/Jobs/providers/replicate": '{"api_key":""}',
        "payonce/PayOnce/Jobs/callbacks": {"ExcludePunctuation": True, "PasswordLength": 64},
    }


def test_the_table_is_the_one_that_the_local_stack_makes_and_can_be_restored(template):
    table, local = template.one("DynamoDB::Table"), table_definition("any")
    for part in ("KeySchema", "GlobalSecondaryIndexes", "BillingMode"):
        assert table[part] == local[part]
    assert table["TimeToLiveSpecification"] == {"AttributeName": TTL_ATTRIBUTE, "Enabled": True}
    assert table["PointInTimeRecoverySpecification"] == {"PointInTimeRecoveryEnabled": True}


def test_data_outlives_the_stack_and_nothing_left_behind_blocks_the_next_deploy(template):
    kept = {
        name: it for name, it in template.resources.items() if it.get("DeletionPolicy", "Delete") != "Delete"
    }
    assert kept.keys() == template.all("DynamoDB::Table").keys() | template.all("S3::Bucket").keys()
    for resource in kept.values():
        assert (resource["DeletionPolicy"], resource["UpdateReplacePolicy"]) == (
            "RetainExceptOnCreate",
            "Retain",
        )
        assert not resource["Properties"].keys() & {"TableName", "BucketName"}


def test_buckets_are_versioned_private_and_encrypted(template):
    for bucket in template.all("S3::Bucket").values():
        assert bucket["VersioningConfiguration"] == {"Status": "Enabled"}
        assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4
        assert bucket["BucketEncryption"]["ServerSideEncryptionConfiguration"]
        assert any("AbortIncompleteMultipartUpload" in it for it in bucket["LifecycleConfiguration"]["Rules"])


def test_no_lifecycle_rule_deletes_a_result_or_a_version_that_a_job_may_have_pinned(template):
    buckets, settings = template.all("S3::Bucket"), template.settings()

    def expiring(bucket):
        rules = buckets[settings[bucket]]["LifecycleConfiguration"]["Rules"]
        kinds = ("ExpirationInDays", "NoncurrentVersionExpiration")
        return {(kind, rule.get("Prefix")) for rule in rules for kind in kinds if kind in rule}

    assert expiring("inbox_bucket") == set()
    assert expiring("results_bucket") == {("NoncurrentVersionExpiration", None)}


@pytest.mark.parametrize(("bucket", "method"), [("inbox_bucket", "POST"), ("results_bucket", "GET")])
def test_the_apis_own_page_and_the_allowed_origins_can_upload_and_read_results(template, bucket, method):
    settings = template.settings()
    (rule,) = template.all("S3::Bucket")[settings[bucket]]["CorsConfiguration"]["CorsRules"]
    assert rule["AllowedOrigins"] == [settings["api_url"], "https://app.example.com"]
    assert rule["AllowedMethods"] == [method]


def test_every_function_runs_one_bundle_with_every_setting_and_no_test_switch(template):
    functions = template.functions
    assert {name: it["Timeout"] for name, it in functions.items()} == limits.FUNCTION_SECONDS
    assert len({it["Code"]["S3Key"] for it in functions.values()}) == 1
    for name, function in functions.items():
        assert (function["Runtime"], function["Architectures"]) == ("python3.13", ["arm64"])
        assert template.settings(name).keys() == {it.name for it in fields(Settings)} | {"config"}
    (machine,) = template.all("StepFunctions::StateMachine")
    assert template.settings()["state_machine_arn"] == template.resolve({"Ref": machine})
    assert {it["RetentionInDays"] for it in template.all("Logs::LogGroup").values()} == {90}


def test_each_queue_feeds_its_function_and_has_a_dead_letter_queue(template):
    queues = template.all("SQS::Queue")
    sources = {it["EventSourceArn"]: it for it in template.all("Lambda::EventSourceMapping").values()}
    for name, spec in limits.QUEUES.items():
        url, function = template.settings()[f"{name}_queue_url"], template.functions[spec.function]
        source = sources[url]
        assert source["FunctionName"] == function["id"]
        assert (source["BatchSize"], source["FunctionResponseTypes"]) == (1, ["ReportBatchItemFailures"])
        assert source["ScalingConfig"]["MaximumConcurrency"] <= 50
        assert queues[url]["VisibilityTimeout"] >= 6 * function["Timeout"]
        assert queues[url]["RedrivePolicy"]["maxReceiveCount"] == spec.receives >= 5


def test_events_and_the_clock_reach_their_functions_and_results_trigger_nothing(template):
    settings, functions = template.settings(), template.functions
    rules = {it["Targets"][0]["Arn"]: it for it in template.all("Events::Rule").values()}
    assert rules[functions["sweep"]["id"]]["ScheduleExpression"] == "rate(1 minute)"
    assert rules[functions["give_up"]["id"]]["EventPattern"]["detail"] == {
        "stateMachineArn": [settings["state_machine_arn"]],
        "status": ["ABORTED", "TIMED_OUT", "FAILED"],
    }
    assert rules[settings["inbox_queue_url"]]["EventPattern"]["detail"] == {
        "bucket": {"name": [settings["inbox_bucket"]]},
        "object": {"key": [{"prefix": "inbox/"}, {"prefix": "batches/"}]},
    }
    notifying = [name for name, it in template.all("S3::Bucket").items() if "NotificationConfiguration" in it]
    assert notifying == [settings["inbox_bucket"]]


def test_routes_that_need_a_providers_key_go_to_their_own_function_and_preflights_get_through(template):
    integrations = template.all("ApiGatewayV2::Integration")
    names = {it["id"]: name for name, it in template.functions.items()}
    routes = {
        route["RouteKey"]: names[
            integrations[route["Target"].removeprefix("integrations/")]["IntegrationUri"]
        ]
        for route in template.all("ApiGatewayV2::Route").values()
    }
    assert routes == {"$default": "api"} | {
        f"{it.method} {it.path}": "provider_api" for it in provider_routes.ROUTES
    }
    assert "CorsConfiguration" not in template.one("ApiGatewayV2::Api")


def test_the_api_is_throttled_and_its_access_log_cannot_hold_a_webhooks_secret(template):
    stage = template.one("ApiGatewayV2::Stage")
    assert stage["DefaultRouteSettings"] == {"ThrottlingRateLimit": 500, "ThrottlingBurstLimit": 1000}
    assert "$context.routeKey" in stage["AccessLogSettings"]["Format"]
    assert "path" not in stage["AccessLogSettings"]["Format"].lower()


def test_submit_has_room_for_a_provider_that_answers_at_once():
    stack = templates.new_stack()
    templates.add_payonce(stack, toml="[providers.openai]")
    template = templates.Template.of(stack)
    submit = template.functions["submit"]
    states = json.loads(template.one("StepFunctions::StateMachine")["DefinitionString"])["States"]
    assert limits.ANSWER_HTTP_SECONDS < submit["Timeout"] < states["Submit"]["TimeoutSeconds"]
    assert (submit["Timeout"], submit["MemorySize"]) == (limits.ANSWERING_SUBMIT_SECONDS, 1024)


def test_timeouts_nest(template):
    seconds = {name: it["Timeout"] for name, it in template.functions.items()}
    states = json.loads(template.one("StepFunctions::StateMachine")["DefinitionString"])["States"]
    tasks = [it for it in states.values() if it["Type"] == "Task"]
    for task in tasks:
        function = task["Parameters"].get("FunctionName", task["Resource"]).strip("${}")
        assert task["TimeoutSeconds"] > seconds[function]
    assert len(tasks) == 5
    assert limits.SUBMIT_HTTP_SECONDS < seconds["submit"] < limits.CLAIM_LEASE_SECONDS
    assert min(seconds["poll"], seconds["provider_api"]) > limits.READ_HTTP_SECONDS
    assert min(seconds["save"], seconds["reconcile"]) > limits.DOWNLOAD_HTTP_SECONDS
    assert seconds["callback"] > limits.CALLBACK_HTTP_SECONDS
    assert seconds["sweep"] < limits.SWEEP_SECONDS
    for integration in template.all("ApiGatewayV2::Integration").values():
        assert max(seconds["api"], seconds["provider_api"]) * 1000 < integration.get(
            "TimeoutInMillis", 30_000
        )


def test_the_workflow_is_the_shared_file_and_may_call_exactly_its_tasks(template):
    machine = template.one("StepFunctions::StateMachine")
    assert machine["DefinitionString"] == DEFINITION.read_text("utf-8")
    blanks = set(re.findall(r"\$\{(\w+)\}", machine["DefinitionString"]))
    tasks = {name: template.functions[name]["id"] for name in blanks - {"partition"}}
    assert machine["DefinitionSubstitutions"] == tasks | {"partition": "aws"}
    (statement,) = template.statements(machine["RoleArn"])
    assert (statement["Action"], set(statement["Resource"])) == ("lambda:InvokeFunction", set(tasks.values()))


def test_only_the_functions_that_call_providers_can_read_their_keys(template):
    def readers(secret):
        arn = template.secret_arn(template.settings()["secret_prefix"] + secret)
        return {
            function
            for function in template.functions
            for grant in least_privilege.grants(template, function)
            if grant.allows("secretsmanager:GetSecretValue", arn, None)
        }

    assert readers("providers/sume") == {"submit", "poll", "save", "reconcile", "provider_api"}
    assert readers("callbacks") == {"api", "callback"}


def test_no_grant_is_wider_than_a_prefix_and_no_role_has_a_managed_policy(template):
    grants = {grant for it in template.functions for grant in least_privilege.grants(template, it)}
    assert not any("*" in grant.action for grant in grants)
    machine = template.settings()["state_machine_arn"].rpartition(":")[2]
    prefixes = (
        "inbox/",
        "batches/",
        "uploads/",
        "records/",
        "results/",
        "reports/",
        "providers/",
        f"{machine}:",
    )
    assert all(it.resource.partition("*")[0].endswith(prefixes) for it in grants if "*" in it.resource)
    assert all(role.keys() == {"AssumeRolePolicyDocument"} for role in template.all("IAM::Role").values())


def test_the_check_of_grants_fails_on_a_missing_grant_on_a_wrong_resource_and_on_an_unused_grant(template):
    def problems(function, *needs):
        found = least_privilege.problems(template, [(function, it, "a test") for it in needs])
        return [it.partition(" on ")[0] for it in found if it.startswith(f"{function} ")]

    query, send = Need("dynamodb:Query", "table", "/index/work"), Need("sqs:SendMessage", "chores_queue_url")
    get = Need("dynamodb:GetItem", "table")
    assert problems("sweep", get, query, send) == []
    assert problems("sweep", get, query) == ["sweep never uses sqs:SendMessage"]
    assert problems("sweep", get, query, send, Need("dynamodb:PutItem", "table")) == [
        "sweep lacks dynamodb:PutItem"
    ]
    assert problems("sweep", get, query, send, query._replace(rest="")) == ["sweep lacks dynamodb:Query"]
    listing = Need("s3:ListBucketVersions", "results_bucket", "", ("s3:prefix", "records/job_1/"))
    assert "api lacks s3:ListBucketVersions" not in problems("api", listing)
    assert "api lacks s3:ListBucketVersions" in problems("api", listing._replace(context=("s3:prefix", "")))


def test_every_alarm_reaches_the_topic_and_has_a_next_step_in_the_runbook(template):
    (topic,), alarms = template.all("SNS::Topic"), template.all("CloudWatch::Alarm").values()
    assert all(it["AlarmActions"] == [topic] for it in alarms)
    allowed = [
        statement
        for statement in template.one("SNS::TopicPolicy")["PolicyDocument"]["Statement"]
        if statement["Effect"] == "Allow"
    ]
    assert [it["Principal"] for it in allowed] == [{"Service": "cloudwatch.amazonaws.com"}]
    named = {re.search(r"See (\w+) in", it["AlarmDescription"])[1] for it in alarms}
    assert named == set(re.findall(r"^### (\w+)$", (ROOT / "docs/operations.md").read_text("utf-8"), re.M))


def test_all_trouble_and_every_dead_letter_has_an_alarm(template):
    alarms = template.all("CloudWatch::Alarm").values()
    ours = [it for it in alarms if it.get("Namespace") == "payonce"]
    routine = {"Created", "Succeeded", "Failed", "Canceled"}
    assert {it["MetricName"] for it in ours} == set(get_args(Metric)) - routine
    assert all(
        it["Dimensions"] == [{"Name": "service", "Value": template.settings()["deployment"]}] for it in ours
    )
    watched = {dimension["Value"] for it in alarms for dimension in it.get("Dimensions", [])}
    redrives = [it["RedrivePolicy"] for it in template.all("SQS::Queue").values() if "RedrivePolicy" in it]
    assert {f"{it['deadLetterTargetArn']}.QueueName" for it in redrives} < watched


def test_an_alarm_watches_for_throttled_polls(template):
    (alarm,) = (it for it in template.all("CloudWatch::Alarm").values() if it["MetricName"] == "Throttles")
    assert alarm["Dimensions"] == [{"Name": "FunctionName", "Value": template.functions["poll"]["id"]}]


def test_the_dashboard_fits_the_free_tier(template):
    widgets = json.loads(template.one("CloudWatch::Dashboard")["DashboardBody"])["widgets"]
    assert 30 < sum(len(it["properties"].get("metrics", [])) for it in widgets) <= 50


def test_cdk_nag_has_no_finding_that_is_not_accepted_with_a_reason():
    from cdk_nag import AwsSolutionsChecks

    report = AwsSolutionsChecks().validate_scope(templates.usual()[0])
    assert [(it.rule_name, it.violating_resources[0].construct_path) for it in report.violations] == []


def test_cfn_lint_passes(template, tmp_path):
    (tmp_path / "template.json").write_text(json.dumps(template.document))
    # W3005: the CDK makes a function depend on its role, which the reference to it already does.
    lint = (PAYONCE.with_name("cfn-lint"), "--ignore-checks", "W3005", "--template", "template.json")
    assert run(*lint, cwd=tmp_path).stdout == ""


def test_an_independent_validator_accepts_the_workflow(tmp_path):
    from payonce_tools.dev.resources import workflow_definition

    validator = (ROOT / "node_modules/.bin/asl-validator", "--json-path", "workflow.json")
    (tmp_path / "workflow.json").write_text(workflow_definition("any"))
    run(*validator, cwd=tmp_path)
    (tmp_path / "workflow.json").write_text(
        workflow_definition("any").replace('"Next": "Poll"', '"Next": "Pol"')
    )
    run(*validator, cwd=tmp_path, succeeds=False)
