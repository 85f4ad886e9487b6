"""The client as npm installs it, and its declarations."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from tests.programs import ROOT, run
from tests.samples import media
from tests.samples.chain_presets import AFTER_A_PICK, STILLS, TAKES, config_text, scene
from tests.stack.command_line import environment
from tests.stack.driver import SELFIE


def compile_typescript(project, file, lib="es2022,dom", module="nodenext"):
    options = ["--noEmit", "--strict", "--module", module, "--target", "es2022", "--lib", lib]
    run(ROOT / "node_modules" / ".bin" / "tsc", *options, file, cwd=project)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "package.json").write_text('{"type": "module"}')
    # The package is copied and not linked, so that the project has only the files that it lists.
    options = ["--install-links", "--offline", "--no-audit", "--no-fund"]
    run("npm", "install", *options, ROOT / "clients" / "payonce_browser", cwd=folder)
    return folder


def test_the_declarations_accept_ordinary_use_and_refuse_mistakes(project):
    # The first finds the package as Node does, and the second as a bundler does.
    for module in ("nodenext", "preserve"):
        compile_typescript(project, shutil.copy(Path(__file__).with_name("usage.ts"), project), module=module)


def test_the_declarations_name_exactly_what_the_module_has(project):
    program = """import * as module from "payonce-browser";
        const classes = [module.Payonce, Object.getPrototypeOf(module.Payonce)];
        const methods = classes.flatMap((it) => Object.getOwnPropertyNames(it.prototype));
        console.log(JSON.stringify([Object.keys(module), methods]));"""
    exports, methods = json.loads(run("node", "--input-type=module", "--eval", program, cwd=project).stdout)
    names = {
        "keyof typeof it": exports,
        "keyof it.Payonce": set(methods) - {"constructor"},
    }
    checks = [
        f"({json.dumps(dict.fromkeys(real, 0))}) satisfies Record<{it}, 0>;" for it, real in names.items()
    ]
    (project / "names.ts").write_text("\n".join(['import * as it from "payonce-browser";', *checks]))

    compile_typescript(project, "names.ts")


def test_the_declarations_need_nothing_that_only_a_browser_has(project):
    (project / "server.ts").write_text("""import { Payonce } from "payonce-browser";
        declare global { interface Blob { size: number } interface URL {} interface AbortSignal {} }
        const request = { provider: "fal", input: {}, files: { photo: new Uint8Array() }, visitor: "alice" };
        await new Payonce({ url: "", token: "" }).run(request, { key: "order-1" });""")
    compile_typescript(project, "server.ts", lib="es2022")


def test_a_server_uses_it_in_node(project, deploy):
    stack = deploy(f"{SELFIE}[caps.tiers.pro]")
    (project / "me.jpg").write_bytes(photo := media.IMAGE.data + bytes(300_000))

    run(
        "node",
        shutil.copy(Path(__file__).with_name("in_node.mjs"), project),
        cwd=project,
        env=environment(stack),
    )

    sent = [it.fetched["input_sha256"] for it in stack.provider.books.jobs.values()]
    assert (len(stack.provider.ledger), sent) == (2, [hashlib.sha256(photo).hexdigest()] * 2)


def test_a_wait_in_node_ends_at_a_pick_and_the_chain_goes_on_from_it(project, deploy):
    stack = deploy(config_text(more=TAKES))
    (project / "pick.mjs").write_text(f"""
        import assert from "node:assert/strict";
        import {{ Payonce }} from "payonce-browser";
        const payonce = new Payonce({{ url: process.env.PAYONCE_URL, token: process.env.PAYONCE_API_KEY }});
        const chain = await payonce.wait(await payonce.start({json.dumps(scene())}));
        assert.equal(chain.waiting_for, "pick");
        const {{ to_pay, replaces }} = await payonce.pick(chain.steps[1], {{ dryRun: true }});
        assert.equal(to_pay.price.estimate_usd, "0.51");
        const {{ chains }} = await payonce.pick(chain.steps[1], {{ replaces }});
        assert.equal((await payonce.wait(chains[0])).status, "succeeded");
    """)

    run("node", "pick.mjs", cwd=project, env=environment(stack))

    assert [charge.body["model"] for charge in stack.provider.ledger] == STILLS + AFTER_A_PICK
