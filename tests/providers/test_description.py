import tomllib

import pytest

from payonce.config.load import parse_config
from payonce.core.errors import ConfigError
from payonce.providers.description import builtin_names, parse_description, with_builtin
from payonce_tools.simulator import Simulator, simulator_for
from payonce_tools.simulator.selfie import SELFIE


def problems(changes):
    table = tomllib.loads(SELFIE)
    for dotted, value in changes.items():
        *parents, key = dotted.split(".")
        place = table
        for parent in parents:
            place = place.setdefault(parent, {})
        if value is None:
            del place[key]
        else:
            place[key] = value
    with pytest.raises(ConfigError) as raised:
        parse_description("selfie", table)
    return [problem.removeprefix("providers.selfie.") for problem in raised.value.problems]


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("poll.sucseeded", ["x"], "poll.sucseeded: unknown setting; did you mean succeeded?"),
        ("submit.id", None, "submit.id: is required"),
        ("poll", "x", "poll: expected a table"),
        ("poll.running", "pending", "poll.running: must be a list"),
        ("poll.method", "get", "poll.method: must be one of GET, POST"),
        ("poll.state", "data..status", "poll.state: 'data..status' is not valid JMESPath"),
        ("poll.state", "", "poll.state: '' is not valid JMESPath"),
        ("poll.state", "lenght(data)", "poll.state: unknown function lenght(); did you mean length()?"),
        ("poll.files", "a[?contains(b)]", "poll.files: contains() takes 2 arguments, not 1"),
        ("poll.progress", "last_match(logs, '(')", "poll.progress: last_match() needs a regular expression"),
        ("poll.transient", "code == 500", "write numbers in backticks"),
        ("poll.transient", 'code == "busy"', "write text in single quotes"),
        ("poll.transient", "ok == false", "write `false` in backticks"),
        ("poll.failed", [" DONE"], "poll.failed: ' DONE' is also listed under succeeded"),
        ("poll.succeeded", [], "poll.succeeded: must list at least one"),
        ("poll.path", "/tasks/{task}/{id}", "poll.path: unknown placeholder {task}"),
        ("poll.path", "/tasks", "poll.path: must name the job"),
        ("poll.path", "/tasks/{{id}}", "poll.path: must be a path"),
        ("poll.path", "https://other.example/{id}", "poll.path: must be a path"),
        ("poll.path", "/../{id}", "poll.path: must be a path"),
        ("poll.body", "{id: id}", "poll.body: cannot go with GET"),
        ("submit.path", "/v1/{endpoint}", "submit.path: uses {endpoint}, so `endpoints` must list"),
        ("default_endpoint", "videos", "default_endpoint: This provider takes no endpoint"),
        (
            "endpoints",
            [{"pattern": "(", "example": "a"}],
            "endpoints[0].pattern: is not a regular expression",
        ),
        ("endpoints", [{"pattern": "a", "example": "b"}], "endpoints[0]: Unknown endpoint 'b'"),
        ("result", {"path": "/r/{id}", "file": "a"}, "result[0].file: unknown setting; did you mean files?"),
        ("result", {"path": "/r/{id}", "on": []}, "result[0].on: must list"),
        ("base_url", "http://api.example.com", "base_url: must be https"),
        ("base_url", "http://127.0.0.1.example.com", "base_url: must be https"),
        ("base_url", "api.example.com", "base_url: must look like"),
        ("base_url", "https://me:hunter2@api.example.com", "base_url: must look like"),
        ("headers", {"Authorization": "Bearer hunter2"}, "headers.Authorization: is filled from"),
        ("headers", {"Host": "other.example"}, "headers.Host: 'Host' is not a header"),
        ("headers", {"X-A": "a\nb"}, "headers.X-A: must be printable"),
        ("webhook", {"id": "id"}, "webhook: needs exactly one"),
        ("lookup", {"path": "/tasks", "rows": "rows"}, "lookup: needs `key` or `webhook_url`"),
        ("submit.keep", {"a": "b..c"}, "submit.keep.a: 'b..c' is not valid JMESPath"),
        ("poll.keep", {"id": "a"}, "poll.keep.id: this name is taken"),
        ("settings", {"region": "a/b"}, "settings.region: goes in a URL"),
        ("base_url", "https://{region}.example.com", "base_url: has {region}, for which `settings` has no"),
        ("hosts", ["*.com"], "hosts[0]: must be a host"),
        ("hosts", ["http://api.example.com"], "hosts[0]: must be https"),
        ("oauth", {"grant": "client_credentials"}, "oauth.path: is required"),
        ("oauth", {"grant": "google_service_account"}, "oauth.scope: is required"),
        ("undeliverable", [{"when": "stream"}], "undeliverable[0].reason: is required"),
        ("submit.files", "url", "submit.files: needs answers_at_once"),
        ("submit.headers", {"Authorization": "hunter2"}, "submit.headers.Authorization: is filled from"),
        ("submit.reference_field", "a..b", "submit.reference_field: must be a field name"),
        ("cost_unit_usd", "cents", "cost_unit_usd: must be a positive number"),
    ],
)
def test_a_mistake_is_named_and_explained(key, value, expected):
    (problem,) = problems({key: value})
    assert expected in problem
    assert "hunter2" not in problem


def test_mistakes_are_reported_together():
    assert len(problems({"submit.idd": "x", "poll.state": "(", "webhooks": "no"})) == 3


def test_the_users_keys_go_over_the_built_in_ones():
    table = with_builtin("sume", {"base_url": "http://localhost:9001/", "poll": {"running": ["waiting"]}})
    description = parse_description("sume", table)
    assert (description.base_url, description.poll.running) == ("http://localhost:9001", ("waiting",))
    assert description.poll.succeeded == ("completed",)
    assert with_builtin("../builtin/sume", {"a": 1}) == {"a": 1}


@pytest.mark.parametrize("name", ["vertex", "bfl", "openai", "fal"])
def test_a_users_own_description_inherits_nothing_from_a_built_in_of_its_name(name):
    table = tomllib.loads(SELFIE)
    ours = parse_config({"providers": {name: table}}).provider(name).description
    assert ours == parse_description("selfie", table)
    assert simulator_for(name, ours).dialect.description == ours
    assert parse_config({"providers": {name: {}}}).provider(name).description.endpoints


def test_every_built_in_has_a_simulator():
    assert {"fal", "luma", "openrouter", "replicate", "runway", "sume", "vertex"} <= set(builtin_names())
    assert [Simulator(name).kind for name in builtin_names()] == builtin_names()
