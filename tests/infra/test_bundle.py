import tomllib

import pytest


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_proxys_password_is_not_deployed(tmp_path, encoding):
    from payonce_cdk import bundle  # which starts Node.js, in every process that collects this file

    config = tmp_path / "payonce.toml"
    config.write_text('[providers.sume]\n[network]\nproxy = "http://me:SECRET@proxy.test:3128"', encoding)
    deployed = bundle.Bundle(config, bundle.TARGET)._files[bundle.CONFIG_FILE].decode(encoding)
    assert tomllib.loads(deployed) == {
        "providers": {"sume": {}},
        "network": {"proxy": "http://proxy.test:3128"},
    }
