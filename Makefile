PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# Stubs from a newer generator would refuse to load on the oldest grpcio that we support.
GENERATOR := grpcio-tools==1.66.2

.PHONY: demo test test-slow test-model simulate stress fuzz chaos bench lint protos pins up down

demo: .venv/has-gateway
	$(BIN)/python -m tools.demo

test: .venv/has-all
	$(BIN)/pytest --numprocesses 3 --dist loadfile

test-slow: .venv/has-all
	$(BIN)/pytest --numprocesses 3 --dist loadfile -m slow

test-model: .venv/has-all
	$(BIN)/pytest -m model

simulate: .venv/has-gateway
	$(BIN)/python -m tools.simulation $(ARGS)

stress: .venv/has-all
	$(BIN)/python -m tools.stress $(ARGS)

fuzz: .venv/has-atheris
	$(BIN)/python -m tools.fuzz $(ARGS)

chaos: .venv/has-gateway
	$(BIN)/python -m tools.chaos $(ARGS)

bench: .venv/has-all
	$(BIN)/python -m benchmarks $(ARGS)

lint: .venv/has-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

up down:
	deploy/compose.sh $@

protos: .venv-protos/has-generator
	.venv-protos/bin/python -m grpc_tools.protoc -I. --python_out=. --pyi_out=. \
		--grpc_python_out=. skillway/protos/*.proto

pins: .venv/has-all
	$(BIN)/uv pip compile pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.txt

.venv/pyvenv.cfg .venv-protos/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "skillway needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(@D)

.venv/has-gateway: pyproject.toml requirements.txt | .venv/pyvenv.cfg
	@echo "Installing skillway into .venv; this takes a minute."
	$(PIP) --constraint requirements.txt --editable '.[gateway]'
	@touch $@

.venv/has-all: pyproject.toml requirements.txt | .venv/pyvenv.cfg
	@echo "Installing skillway and its test tools into .venv; this takes a few minutes."
	$(PIP) --requirement requirements.txt --editable .
	@touch $@ .venv/has-gateway

.venv/has-atheris: .venv/has-gateway
	$(PIP) atheris==3.0.0
	@touch $@

.venv-protos/has-generator: | .venv-protos/pyvenv.cfg
	.venv-protos/bin/python -m pip install --quiet --disable-pip-version-check $(GENERATOR)
	@touch $@
