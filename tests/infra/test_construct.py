"""The construct in someone else's stack."""

import re
import tomllib

import pytest

from payonce.core.errors import ConfigError
from tests.infra import templates
from tests.infra.templates import PSEUDO, Template, add_payonce, new_stack
from tests.programs import ROOT

# One worker runs these tests, since the CDK takes seconds to start.
pytestmark = pytest.mark.xdist_group("cdk")


@pytest.fixture(scope="module")
def shared():
    """Builds two deployments, and an app around them that uses every option, attribute and grant."""
    from aws_cdk import Environment, Stack, aws_events, aws_iam, aws_logs
    from constructs import Construct

    stack = new_stack(env=Environment(account="111122223333", region="eu-west-1"))
    first = add_payonce(stack)
    second = add_payonce(
        Construct(stack, "A team's corner, with a long name: café"),
        event_bus=aws_events.EventBus(stack, "Bus"),
        alarm_email="team@example.com",
        log_retention=aws_logs.RetentionDays.ONE_WEEK,
        requests_per_second=20,
    )
    app = Stack(stack.node.root, "App", env=Environment(account="111122223333", region="eu-west-1"))
    role = aws_iam.Role(app, "Worker", assumed_by=aws_iam.ServicePrincipal("ecs-tasks.amazonaws.com"))
    first.grant_start_jobs(role)
    first.grant_put_files(role)
    first.grant_read_results(role)
    aws_events.Rule(app, "Ended", event_bus=second.event_bus, event_pattern=second.job_events)
    return first, Template.of(stack), Template.of(app), stack


def deployments(template):
    variables = [it["Environment"]["Variables"] for it in template.all("Lambda::Function").values()]
    return list({it["PAYONCE_DEPLOYMENT"]: it for it in variables}.values())


def test_two_in_one_stack_share_nothing(shared):
    first, second = deployments(shared[1])
    assert {name for name in first if first[name] == second[name]} == {"PAYONCE_CONFIG"}
    assert all(
        len(it["StateMachineName"]) <= 80 for it in shared[1].all("StepFunctions::StateMachine").values()
    )
    assert all(it["PAYONCE_DEPLOYMENT"].isascii() for it in (first, second))


@pytest.mark.parametrize("differing", ["AWS::StackName", "AWS::AccountId", "AWS::Region"])
def test_the_deployments_name_differs_between_stacks_accounts_and_regions(differing):
    usual = templates.usual()[1]
    other = Template(usual.document, PSEUDO | {differing: "other"})
    assert other.settings()["deployment"] != usual.settings()["deployment"]


def test_a_stack_made_again_sends_providers_the_same_keys_but_has_a_new_state_machine():
    usual = templates.usual()[1]
    again = Template(usual.document, PSEUDO | {"AWS::StackId": PSEUDO["AWS::StackId"][:-1] + "c"})
    assert again.settings()["deployment"] == usual.settings()["deployment"]
    assert again.settings()["state_machine_arn"] != usual.settings()["state_machine_arn"]


def test_the_options_take_effect(shared):
    template = shared[1]
    (bus,) = template.all("Events::EventBus")
    assert {it["PAYONCE_EVENT_BUS"] for it in deployments(template)} == {
        "arn:aws:events:eu-west-1:111122223333:event-bus/default",
        bus,
    }
    assert template.one("SNS::Subscription")["Endpoint"] == "team@example.com"
    assert {it["RetentionInDays"] for it in template.all("Logs::LogGroup").values()} == {7, 90}
    stages = template.all("ApiGatewayV2::Stage").values()
    assert {it["DefaultRouteSettings"]["ThrottlingRateLimit"] for it in stages} == {20, 500}


def test_another_stack_can_match_one_deployments_events(shared):
    _, template, app, _ = shared
    (wanted,) = _imported(template, app, "Events::Rule")["EventPattern"]["detail"]["deployment"]
    assert [
        it["PAYONCE_EVENT_BUS"] for it in deployments(template) if it["PAYONCE_DEPLOYMENT"] == wanted
    ] == list(template.all("Events::EventBus"))


def test_grants_reach_jobs_and_results_and_never_records_or_uploads(shared):
    _, template, app, _ = shared
    statements = _imported(template, app, "IAM::Policy")["PolicyDocument"]["Statement"]
    settings = templates.usual()[1].settings()
    inbox, results, machine = (
        settings["inbox_bucket"],
        settings["results_bucket"],
        settings["state_machine_arn"],
    )
    assert [(it["Action"], it["Resource"]) for it in statements] == [
        ("states:StartExecution", machine),
        ("states:DescribeExecution", machine.replace(":stateMachine:", ":execution:") + ":*"),
        (["s3:PutObject", "s3:AbortMultipartUpload"], [f"{inbox}/inbox/*", f"{inbox}/batches/*"]),
        ("s3:GetObject", [f"{results}/results/*", f"{results}/reports/*"]),
        ("s3:ListBucket", results),
    ]
    assert statements[-1]["Condition"] == {"StringLike": {"s3:prefix": ["results/*", "reports/*"]}}


def test_cdk_nag_accepts_it_in_any_place_and_with_any_options(shared):
    from cdk_nag import AwsSolutionsChecks

    assert [it.rule_name for it in AwsSolutionsChecks().validate_scope(shared[3]).violations] == []


def test_its_parts_are_read_only(shared):
    with pytest.raises(AttributeError):
        shared[0].table = None
    with pytest.raises(TypeError):
        shared[0].functions["api"] = None


@pytest.mark.parametrize(
    ("toml", "named"),
    [
        ("", "providers: there is none"),
        ("[providers.sume]\nmax_in_flihgt = 2", "providers.sume.max_in_flihgt"),
        ("[providers.sume]\n[access]\ncors_origins = ['*']", "access.cors_origins"),
        ("[providers.sume", "not valid TOML"),
    ],
)
def test_a_bad_config_stops_synth_and_names_the_file_and_the_key(toml, named):
    with pytest.raises(ConfigError, match=rf"payonce\.toml: .*{named}"):
        add_payonce(new_stack(), toml=toml)


def test_a_missing_config_stops_synth(tmp_path):
    from payonce_cdk import PayOnce

    with pytest.raises(ConfigError, match=r"absent\.toml: No such file"):
        PayOnce(new_stack(), "Jobs", config=tmp_path / "absent.toml")


@pytest.mark.parametrize(
    "option",
    [
        {"alarm_email": ""},
        {"alarm_email": "team"},
        {"requests_per_second": 0},
        {"queue_concurrency": 1},
        {"requests_per_second": "9"},
    ],
)
def test_a_bad_option_stops_synth_and_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        add_payonce(new_stack(), **option)


def test_a_provider_on_this_machine_is_warned_of():
    from payonce_cdk.checks import deployable_config

    stack = new_stack()
    deployable_config(stack, templates.config_file('[providers.sume]\nbase_url = "http://127.0.0.1:9001"'))
    assert any("providers.sume.base_url" in str(it.data) for it in stack.node.metadata)


def test_the_bundles_hash_follows_the_config_and_not_its_place():
    from payonce_cdk.bundle import TARGET, Bundle

    def fingerprint(toml):
        return Bundle(templates.config_file(toml), TARGET).fingerprint()

    assert (
        fingerprint("[providers.sume]") == fingerprint("[providers.sume]") != fingerprint("[providers.fal]")
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("login", ["me:SECRET", r"CORP\\me:SECRET", r"me:SE\"CR@T", r"me:SECR\u00c9T"])
def test_a_proxys_password_is_not_deployed(tmp_path, encoding, login):
    from payonce_cdk import bundle

    config = tmp_path / "payonce.toml"
    config.write_text(f'[providers.sume]\n[network]\nproxy = "http://{login}@proxy.test:3128"', encoding)
    deployed = bundle.Bundle(config, bundle.TARGET)._files[bundle.CONFIG_FILE].decode()
    assert tomllib.loads(deployed) == {
        "providers": {"sume": {}},
        "network": {"proxy": "http://proxy.test:3128"},
    }


def test_a_proxys_password_that_cannot_be_left_out_stops_the_deploy(tmp_path):
    from payonce_cdk import bundle

    config = tmp_path / "payonce.toml"
    config.write_text('[network]\nproxy = """http://me:SECRET@proxy.test:3128"""')
    with pytest.raises(ConfigError, match="write it in plain quotes"):
        bundle.Bundle(config, bundle.TARGET)


def test_a_bundle_that_cannot_be_built_says_why_and_is_not_kept_for_the_next_synth(tmp_path, monkeypatch):
    from aws_cdk import App, Stack

    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "empty"))

    with pytest.raises(Exception, match="Could not install the functions' dependencies"):
        add_payonce(Stack(App(outdir=str(tmp_path / "out")), "PayOnce"))

    assert [it for it in (tmp_path / "out").iterdir() if re.fullmatch(r"asset\.\w+", it.name)] == []


def test_the_bundle_has_the_versions_that_the_tests_run_with():
    from payonce_cdk.bundle import REQUIREMENTS

    tested = {it.partition(" ")[0] for it in (ROOT / "constraints.txt").read_text().splitlines()}
    assert set(REQUIREMENTS.read_text().split()) <= tested, "run `make lock`"


def _imported(exporter, importer, kind):
    """Returns the importer's one resource of a type, with the exporter's value for each Fn::ImportValue."""
    exports = {
        it["Export"]["Name"]: it["Value"] for it in exporter.document["Outputs"].values() if "Export" in it
    }

    def fill(value):
        if isinstance(value, dict):
            return (
                exports[value["Fn::ImportValue"]]
                if "Fn::ImportValue" in value
                else {k: fill(v) for k, v in value.items()}
            )
        return [fill(item) for item in value] if isinstance(value, list) else value

    (resource,) = (it for it in importer.resources.values() if it["Type"] == f"AWS::{kind}")
    return exporter.resolve(fill(resource["Properties"]))


def test_an_apps_own_notification_on_the_inbox_does_not_turn_ours_off():
    from aws_cdk import aws_s3_notifications, aws_sqs

    stack = new_stack()
    destination = aws_s3_notifications.SqsDestination(aws_sqs.Queue(stack, "Theirs"))
    add_payonce(stack).inbox_bucket.add_object_created_notification(destination)
    assert "'EventBridgeConfiguration': {}, 'QueueConfigurations'" in str(vars(Template.of(stack)))
