PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint kafka faults bench wheel-check

demo: $(VENV)/.base  ## Run every service with a simulated fleet. Needs no Docker, Java or torch.
	$(BIN)/otofleet demo $(ARGS)

test: $(VENV)/.dev  ## Run the tests. Those that need a missing program say so and skip.
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka: $(VENV)/.base  ## Run Apache Kafka on 127.0.0.1:19092. Needs Java 17 and Maven.
	$(BIN)/python deploy/kafka/local_kafka.py $(ARGS)

faults: $(VENV)/.dev  ## Run the whole fault suite, on three brokers and embedded.
	$(BIN)/pytest tests/faults -m '' -s $(ARGS)

bench: $(VENV)/.bench  ## Measure what docs/performance.md reports.
	$(BIN)/python benchmarks/run.py $(ARGS)

wheel-check: $(VENV)/.base  ## Install a built wheel outside the checkout, and run the demo from it.
	deploy/check-install.sh $(BIN)/python wheel

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Otofleet into $(VENV)"
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Otofleet with its training and test tools into $(VENV) (5 GB, most of it torch)"
	$(INSTALL) --editable '.[train,dev]'
	@touch $@ $(VENV)/.base

$(VENV)/.bench: $(VENV)/.dev
	$(INSTALL) --editable '.[bench]'
	@touch $@
