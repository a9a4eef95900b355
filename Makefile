PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-all lint docs

install: $(INSTALLED)

demo: $(INSTALLED)
	$(BIN)/latent-agents demo

test: $(INSTALLED)
	$(BIN)/pytest -n 2 -m "not slow"

test-all: $(INSTALLED)
	$(BIN)/pytest -n 2

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/mkdocs build --strict

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	@# dm_control asks for labmaze, which OGBench never imports and which has no wheel for this Python.
	$(BIN)/pip install --quiet -c constraints.txt --no-deps ogbench dm_control
	touch $@
