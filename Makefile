# Each target makes its own environment in .venv; only Python 3.11+ and make are needed.
PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/has-demo
	$(BIN)/forewarn demo $(ARGS)

test: .venv/has-dev .venv/npm/installed
	$(BIN)/pytest -n auto $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Forewarn needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	@touch $@

# An independent Sparkplug encoder. Without npm, the tests that need it are skipped.
.venv/npm/installed: Makefile | $(BIN)/pip
	@mkdir -p $(@D)
	if command -v npm >/dev/null; then \
	  npm install --silent --prefix $(@D) --no-save --no-package-lock --no-audit --no-fund \
	    --ignore-scripts sparkplug-payload@1.0.3 && touch $@; \
	fi

.PRECIOUS: .venv/has-%
