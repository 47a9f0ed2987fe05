# Every target builds .venv first, from the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
ARGS ?=
SECONDS_EACH ?= 600
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: run test test-slow lint format schema docs perf fuzz test-ollama test-vllm

run: $(VENV)/.runs
	$(VENV)/bin/snakemake --cores 8 $(ARGS)

test: $(VENV)/.develops
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m "not slow" $(ARGS)

test-slow: $(VENV)/.develops
	$(VENV)/bin/pytest --numprocesses 3 --dist worksteal --durations 20 -m slow $(ARGS)

test-ollama: $(VENV)/.develops $(VENV)/engines/ollama/.installed
	$(VENV)/bin/pytest tests/real/test_ollama.py $(ARGS)

# vLLM listens on every interface, so it gets a network of its own.
test-vllm: $(VENV)/.develops $(VENV)/engines/vllm/.installed
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh \
		$(VENV)/bin/pytest tests/real/check_vllm.py $(ARGS)

lint: $(VENV)/.develops
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-logo
	$(VENV)/bin/snakefmt --check Snakefile workflow/Snakefile workflow/rules
	$(VENV)/bin/snakemake --lint

format: $(VENV)/.develops
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format
	$(VENV)/bin/snakefmt Snakefile workflow/Snakefile workflow/rules

schema: $(VENV)/.develops
	$(VENV)/bin/python -m refeval.config.schema > workflow/schemas/config.schema.yaml

docs: $(VENV)/.develops
	$(VENV)/bin/python tools/python_reference.py > docs/python.md
	$(VENV)/bin/python tools/config_reference.py

perf: $(VENV)/.develops
	$(VENV)/bin/python -m perf $(ARGS)

fuzz: $(VENV)/.develops
	$(VENV)/bin/pip install --quiet atheris
	for fuzzer in tests/fuzz/fuzz_*.py; do \
		$(VENV)/bin/python $$fuzzer -max_total_time=$(SECONDS_EACH) -timeout=10 || exit 1; \
	done

$(VENV)/.runs: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "refeval needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable '.[local,slurm]'
	@# An editable install compiles nothing, and where Python may not cache, every job would compile the library.
	$(VENV)/bin/python -m compileall -q workflow/refeval
	touch $@

$(VENV)/engines/%/.installed:
	tools/install_engine.sh $* $(@D)

$(VENV)/.develops: $(VENV)/.runs
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable '.[local,slurm,dev]'
	touch $@
