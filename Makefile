# Each target makes its own environment in .venv; only make and that Python are needed.
PYTHON ?= python$(file < .python-version)
VENV = .venv
BIN = $(VENV)/bin
# Many tests wait on servers, so there is one worker more than there are cores.
WORKERS ?= $(shell echo $$(($$(nproc) + 1)))
# About a minute: every command once, and the tests that need no cluster, browser or long training.
QUICK = tests/forewarn/test_commands.py \
  tests/forewarn/test_demo.py::test_it_runs_on_the_embedded_broker_shows_alerts_and_leaves_nothing \
  $(addprefix tests/edge/,assemble config core decode discovery engine model mqtt sparkplug store) \
  $(addprefix tests/trainer/,history support)

.PHONY: demo test test-quick lint

demo: $(VENV)/has-demo
	$(BIN)/forewarn demo $(ARGS)

test: $(VENV)/has-dev .venv/npm/installed
	$(BIN)/pytest -n $(WORKERS) $(ARGS)

test-quick: $(VENV)/has-dev .venv/npm/installed
	$(BIN)/pytest -n $(WORKERS) $(QUICK) $(ARGS)

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	@command -v $(PYTHON) >/dev/null || { echo "Forewarn needs $(PYTHON); name it with PYTHON=" >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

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
