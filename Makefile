# Every target builds .venv first, from the versions in constraints.txt.
PYTHON ?= python3
VENV ?= .venv
ARGS ?=
SECONDS_EACH ?= 600
# Between them, these use every dependency.
FLOOR_TESTS = tests/download tests/files/test_own_data.py tests/files/test_users_images.py \
	tests/models/test_server_replies.py tests/benchmarks/test_reasonseg.py tests/report/test_exports.py
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: run test test-slow lint format schema docs perf fuzz
.PHONY: test-ollama test-vllm test-transformers-serve test-ms-swift test-verl test-floors
.PHONY: test-fiftyone test-datumaro

run: $(VENV)/.runs
	$(VENV)/bin/snakemake --cores 8 $(ARGS)

test: $(VENV)/.develops
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m "not slow" $(ARGS)

# By file, so that no module's project is built twice.
test-slow: $(VENV)/.develops
	$(VENV)/bin/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder --durations 20 -m slow $(ARGS)

test-ollama: $(VENV)/.develops $(VENV)/engines/ollama/.installed
	$(VENV)/bin/pytest tests/real/test_ollama.py $(ARGS)

# vLLM listens on every interface, so it gets a network of its own.
test-vllm: $(VENV)/.develops $(VENV)/engines/vllm/.installed
	unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' sh \
		$(VENV)/bin/pytest tests/real/check_vllm.py $(ARGS)

test-transformers-serve: $(VENV)/.develops
	$(VENV)/bin/pytest tests/real/check_transformers_serve.py $(ARGS)

test-ms-swift test-verl: test-%: $(VENV)/beside/%/.installed
	$(<D)/bin/$(PYTEST_BESIDE) tests/real/check_trainers.py -k $(subst -,_,$*) $(ARGS)

test-fiftyone: $(VENV)/engines/mongodb/.installed
test-fiftyone test-datumaro: test-%: $(VENV)/.develops $(VENV)/beside/%/.installed
	$(VENV)/bin/pytest tests/real/check_labelling_tools.py -k $* $(ARGS)

test-floors: $(VENV)/beside/floors/.installed $(VENV)/beside/local-floors/.installed
	$(VENV)/beside/floors/bin/$(PYTEST_BESIDE) -m "not slow" $(FLOOR_TESTS) $(ARGS)
	$(VENV)/beside/local-floors/bin/$(PYTEST_BESIDE) tests/models/test_tiny_checkpoints.py $(ARGS)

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

# `make -j4 fuzz` runs them side by side.
fuzz: $(patsubst tests/fuzz/fuzz_%.py,fuzz-%,$(wildcard tests/fuzz/fuzz_*.py))

fuzz-%: $(VENV)/.fuzzes
	$(VENV)/bin/python tests/fuzz/fuzz_$*.py -max_total_time=$(SECONDS_EACH) -timeout=30

$(VENV)/.fuzzes: $(VENV)/.develops
	$(VENV)/bin/pip install --quiet atheris
	touch $@

$(VENV)/.runs: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "refeval needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable '.[local,slurm]'
	@# An editable install compiles nothing, and where Python may not cache, every job would compile the library.
	$(VENV)/bin/python -m compileall -q workflow/refeval
	touch $@

# Environments with other releases of some packages. They take the rest, PyTorch above all, from $(VENV).
PACKAGES_ms-swift = . ms-swift==4.6.0 qwen-vl-utils 'kernels<0.13'
PACKAGES_verl = '.[local]' verl==0.9.1 'kernels<0.13'
PACKAGES_fiftyone = fiftyone==1.22.1 pycocotools
PACKAGES_datumaro = datumaro==1.13.12
PACKAGES_floors = $$($(PYTHON) tools/floors.py)
PACKAGES_local-floors = $$($(PYTHON) tools/floors.py local) 'kernels<0.13'
PYTEST_BESIDE = python -m pytest --disable-plugin-autoload
SITE = -c 'import site; print(site.getsitepackages()[0])'

$(VENV)/beside/%/.installed: pyproject.toml | $(VENV)/.develops
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(VENV)/bin/python $(SITE) > "$$($(@D)/bin/python $(SITE))/shared.pth"
	$(@D)/bin/python -m pip install --quiet --no-compile --no-warn-conflicts $(PACKAGES_$*)
	touch $@

$(VENV)/engines/%/.installed:
	tools/install_engine.sh $* $(@D)

$(VENV)/.develops: $(VENV)/.runs
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable '.[local,slurm,dev]'
	touch $@
