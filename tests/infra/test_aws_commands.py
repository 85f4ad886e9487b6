"""`payonce init` and `payonce secrets set`, and how they find a deployment."""

import json
import secrets

import pytest
from typer.testing import CliRunner

from payonce_tools.cli.app import app
from payonce_tools.dev import emulator

pytestmark = pytest.mark.emulator


def payonce(*arguments, stdin=""):
    return CliRunner().invoke(app, [str(it) for it in arguments], input=stdin)


class Account:
    def __init__(self):
        self.stack = f"Stack{secrets.token_hex(4)}"
        self._secrets = emulator.session().client("secretsmanager", endpoint_url=emulator.endpoint())

    def deploy(self, *names):
        outputs = {"Unrelated": "value"}
        for name in names:
            own = {"ApiUrl": "https://api.example.com", "TableName": name, "Providers": "sume,fal"}
            own["SecretPrefix"] = f"payonce/{self.stack}/{name}/"
            outputs |= {name + key: value for key, value in own.items()}
            self._secrets.create_secret(Name=self._secret(name), SecretString='{"api_key":""}')
        template = {
            "Resources": {"Topic": {"Type": "AWS::SNS::Topic", "Properties": {"TopicName": self.stack}}},
            "Outputs": {key: {"Value": value} for key, value in outputs.items()},
        }
        client = emulator.session().client("cloudformation", endpoint_url=emulator.endpoint())
        client.create_stack(StackName=self.stack, TemplateBody=json.dumps(template))

    def set(self, text, *options, provider="sume", construct=""):
        return payonce("secrets", "set", provider, "--stack", self.stack + construct, *options, stdin=text)

    def stored(self, name="Jobs"):
        return json.loads(self._secrets.get_secret_value(SecretId=self._secret(name))["SecretString"])

    def _secret(self, name):
        return f"payonce/{self.stack}/{name}/providers/sume"


@pytest.fixture
def account(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", emulator.endpoint())
    return Account()


def test_a_key_is_stored_unseen_and_each_secret_leaves_the_other_alone(account):
    account.deploy("Jobs")
    results = [
        account.set("first-key\n"),
        account.set("whsec_1", "--webhook"),
        account.set("\ufeffnew-key\r\n"),
    ]

    assert [it.exit_code for it in results] == [0, 0, 0]
    assert account.stored() == {"api_key": "new-key", "webhook_secret": "whsec_1"}
    assert not any(secret in it.output for it in results for secret in ("first-key", "whsec_1", "new-key"))


@pytest.mark.parametrize("for_good", [True, False])
def test_a_secret_that_was_deleted_can_be_set_again(account, for_good):
    account.deploy("Jobs")
    account._secrets.delete_secret(SecretId=account._secret("Jobs"), ForceDeleteWithoutRecovery=for_good)
    assert account.set("new-key").exit_code == 0
    assert account.stored()["api_key"] == "new-key"


@pytest.mark.parametrize("text", ["", " \n", "two\nlines", "curly\u201dquote"])
def test_what_cannot_be_a_key_does_not_replace_the_stored_one(account, text):
    account.deploy("Jobs")
    account.set("good-key")

    result = account.set(text)

    assert (result.exit_code, account.stored()["api_key"]) == (1, "good-key")
    assert "nothing was stored" in result.output.lower()


def test_an_empty_stack_is_not_taken_for_the_default_one(account):
    result = payonce("secrets", "set", "sume", "--stack", "", stdin="a-key")

    assert (result.exit_code, "--stack is empty" in result.output) == (2, True)


def test_of_two_in_one_stack_none_is_guessed(account):
    account.deploy("Jobs", "Other")

    unsure = account.set("a-key")
    assert unsure.exit_code == 1
    assert f"--stack {account.stack}/Jobs or --stack {account.stack}/Other" in unsure.output

    assert account.set("a-key", construct="/Other").exit_code == 0
    assert (account.stored("Jobs")["api_key"], account.stored("Other")["api_key"]) == ("", "a-key")


def test_a_missing_stack_is_named_with_the_region_that_the_cdk_would_use(account, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    assert f"no stack {account.stack} in eu-west-1" in account.set("a-key").output


def test_a_stack_without_payonce_is_explained(account):
    account.deploy()
    assert "holds no PayOnce" in account.set("a-key").output


def test_a_provider_that_is_not_deployed_is_refused_with_those_that_are(account):
    account.deploy("Jobs")
    result = account.set("a-key", provider="luma")
    assert (result.exit_code, "It has: sume, fal" in result.output) == (1, True)


def test_no_region_is_explained(account, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    assert "Set AWS_REGION" in account.set("a-key").output


def test_init_writes_what_is_missing_and_overwrites_nothing(tmp_path):
    (tmp_path / "payonce.toml").write_text("mine")

    result = payonce("init", tmp_path)

    assert result.exit_code == 0
    assert {it.name for it in tmp_path.iterdir()} == {
        "app.py",
        "cdk.json",
        "payonce.toml",
        "requirements.txt",
    }
    assert (tmp_path / "payonce.toml").read_text() == "mine"
    assert f"Kept your {tmp_path / 'payonce.toml'}" in result.output


def test_init_says_why_it_cannot_write(tmp_path):
    (tmp_path / "file").touch()
    result = payonce("init", tmp_path / "file")
    assert (result.exit_code, "Could not write" in result.output) == (1, True)
