# Each target makes its own environment in .venv; only Python 3.11+ and make are needed.
PYTHON ?= python3
VENV = .venv
BIN = $(VENV)/bin
# The newest Python that onnxruntime has wheels for.
NEWEST = 3.14
# About a minute: every command once, and the tests that need no cluster, browser or long training.
QUICK = tests/forewarn/test_commands.py \
  tests/forewarn/test_demo.py::test_it_runs_on_the_embedded_broker_shows_alerts_and_leaves_nothing \
  $(addprefix tests/edge/,assemble config core decode discovery engine model mqtt sparkplug store) \
  $(addprefix tests/trainer/,history support)

.PHONY: demo test test-quick test-newest lint

demo: $(VENV)/has-demo
	$(BIN)/forewarn demo $(ARGS)

test: $(VENV)/has-dev .venv/npm/installed
	$(BIN)/pytest -n auto $(ARGS)

test-quick: $(VENV)/has-dev .venv/npm/installed
	$(BIN)/pytest -n auto $(QUICK) $(ARGS)

test-newest: .venv/python$(NEWEST)/bin/python
	$(MAKE) test-quick PYTHON=$< VENV=.venv/newest-$(NEWEST)

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Forewarn needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv $(VENV)

.venv/python$(NEWEST)/bin/python:
	@if python$(NEWEST) -c '' 2>/dev/null; then \
	  python$(NEWEST) -m venv --without-pip .venv/python$(NEWEST); \
	elif command -v micromamba >/dev/null; then \
	  micromamba create --yes --quiet --prefix "$(CURDIR)/.venv/python$(NEWEST)" \
	    --channel conda-forge python=$(NEWEST); \
	else \
	  echo "This needs Python $(NEWEST): put python$(NEWEST) on PATH, or micromamba to fetch it." >&2; \
	  exit 1; \
	fi

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	@touch $@

# An independent Sparkplug encoder. Without npm, the tests that need it are skipped.
.venv/npm/installed: Makefile | $(BIN)/pip
	@mkdir -p $(@D)
	if command -v npm >/dev/null; then \
	  npm install --silent --prefix $(@D) --no-save --no-package-lock --no-audit --no-fund \
	    --ignore-scripts sparkplug-payload@1.0.3 && touch $@; \
	fi

.PRECIOUS: $(VENV)/has-%
