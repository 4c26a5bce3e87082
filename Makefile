# Each target sets up .venv on first use. OpenNMT-py brings torch: about 5 GB.
PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint gpu

demo: $(VENV)/.installed
	$(VENV)/bin/onmt_lmm demo
	@echo; echo 'These commands are in $(VENV). To use them: . $(VENV)/bin/activate'

test: $(VENV)/.installed
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# make gpu DATA=my-corpus SRC=en TGT=cs
gpu: $(VENV)/.installed
	$(VENV)/bin/python -c 'import torch; assert torch.cuda.is_available(), "there is no GPU"'
	$(VENV)/bin/pytest --numprocesses 4 tests/integration/test_cuda.py
	PATH="$(abspath $(VENV))/bin:$$PATH" GPU=0 \
		sh recipes/speed/run.sh "$(DATA)" "$(SRC)" "$(TGT)" build/speed

$(VENV)/.installed: setup.py onmt_lmm.pth
	@echo 'Installing into $(VENV), with torch: about 5 GB and a few minutes.'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@
