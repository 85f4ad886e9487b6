# Every target does its own set-up. It needs Python 3.11 or later;
# `check`, `test` and `deploy` also need Node.js 20 or later.
# The system's build of the same version comes first: pyenv's is not optimized, and the tests are slower on it.
SYSTEM_PYTHON = /usr/bin/python$(shell python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
PYTHON ?= $(shell $(SYSTEM_PYTHON) -c 'import ensurepip' 2>/dev/null && echo $(SYSTEM_PYTHON) || echo python3)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
export PATH := $(CURDIR)/$(BIN):$(CURDIR)/node_modules/.bin:$(PATH)
# uv compiles nothing when it installs, so with this set each process would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE
MINISTACK := ministack==1.5.33
SERVERS := bentoml==1.4.40 pillow runpod==1.12.0 dbos==3.9.0
TRANSFORMERS := .tools/transformers
PLATFORMS := .tools/platforms
AWS_CALLS := .tools/aws-calls
# More workers than two cores, since many tests only wait.
PYTEST := $(BIN)/pytest -n 6 --dist loadgroup --no-loadscope-reorder

.PHONY: demo dev install deploy check quick-tests test all-tests browser debian-chromium platforms platform-tools lint format bench transformers lock

demo: .venv/base
	$(BIN)/payonce demo

dev: .venv/local
	$(BIN)/payonce dev

install: .venv/all node_modules/.package-lock.json .tools/ministack/installed

# Deploys to the AWS account of your current credentials. docs/guides/aws.md has the steps around it.
deploy: .venv/all node_modules/.package-lock.json
	node_modules/.bin/cdk deploy

# Every test that needs no emulator or browser. The longest sweeps try a sample: see tests/sizes.py.
check:
	$(MAKE) --jobs 3 lint quick-tests

quick-tests: .venv/all node_modules/.package-lock.json .tools/servers/installed
	TEST_SAMPLE=1 $(PYTEST) -m 'not emulator' --ignore tests/browser

# Side by side, since the set-up mostly waits for downloads, and mypy has use for only one core.
test:
	$(MAKE) --jobs 6 lint all-tests

all-tests: browser install .tools/servers/installed
	$(PYTEST) -p tests.infra.aws_calls --aws-calls=$(AWS_CALLS)
	$(BIN)/python -m tests.infra.least_privilege $(AWS_CALLS)

# Windows' Python in Wine, WebKit, an S3 that checks signatures, PowerShell, and installs with the newest dependencies.
# It needs Linux on x86-64 and micromamba, and either root on Debian or the packages that it names.
platforms:
	$(MAKE) --jobs 4 install platform-tools
	PATH="$(abspath $(PLATFORMS))/programs/bin:$$PATH" actionlint .github/workflows/*.yml
	$(BIN)/pytest -n 4 --dist loadgroup --no-loadscope-reorder tests/platforms

platform-tools:
	scripts/platform-tools.sh $(abspath $(PLATFORMS))

# The machine's own Chromium, or else Debian's, or else Playwright's.
browser: debian-chromium .venv/all
	command -v chromium >/dev/null || $(BIN)/playwright install chromium

debian-chromium:
	scripts/debian-chromium.sh

lint: .venv/all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

format: .venv/all
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(BIN)/python -m scripts.typescript_replies
	$(BIN)/python -m scripts.reference

bench: .venv/all .tools/servers/installed
	for name in race embedded faults outage scale pacing cost latency batch download gallery; do $(BIN)/python -m bench.$$name || exit 1; done

# Runs examples/transformers against real models. It downloads gigabytes, so `test` leaves it out.
transformers: .venv/base $(TRANSFORMERS)/installed
	$(BIN)/python examples/transformers/check.py $(abspath $(TRANSFORMERS))/bin/transformers

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt
	$(BIN)/uv pip compile --quiet infra/payonce_cdk/lambda-requirements.in --constraint constraints.txt \
		--python-version 3.13 --python-platform aarch64-manylinux_2_34 \
		--no-header --no-annotate --output-file infra/payonce_cdk/lambda-requirements.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/local: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[local]'
	touch $@

.venv/all: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[local,cdk]' --group dev
	touch $@

# In an environment of its own, since it pins another botocore.
.tools/ministack/installed: Makefile | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python $(MINISTACK)
	touch $@

# Job servers that others wrote, to run against, and a peer to measure beside. They pin much of their own.
.tools/servers/installed: Makefile | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python $(SERVERS)
	touch $@

$(TRANSFORMERS)/installed: examples/transformers/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --requirement $<
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund
