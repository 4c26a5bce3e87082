# `make test` and `make lint` set up .venv on first use. OpenNMT-py brings torch: about 5 GB.
PYTHON ?= python3
VENV ?= .venv

.PHONY: test lint

test: $(VENV)/.installed
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

$(VENV)/.installed: setup.py onmt_lmm.pth
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@
