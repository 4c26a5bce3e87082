# demo, test and lint set up .venv on first use. OpenNMT-py brings torch: about 5 GB.
PYTHON ?= python3
VENV ?= .venv
WHEELS ?= build/wheels
OFFLINE = build/gpu/bin/python -m pip install --quiet --no-index --no-deps --ignore-installed

.PHONY: demo test lint wheels gpu

demo: $(VENV)/.installed
	$(VENV)/bin/onmt_lmm demo
	@echo; echo 'These commands are in $(VENV). To use them: . $(VENV)/bin/activate'

test: $(VENV)/.installed
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# Where there is a network: all that `make gpu` needs beside torch.
wheels:
	$(PYTHON) -m pip wheel --quiet --wheel-dir $(WHEELS) '.[dev]'
	cd $(WHEELS) && rm -f torch-* triton-* nvidia_* onmt_lmm-*

# make gpu DATA=my-corpus SRC=en TGT=cs
gpu: build/gpu/.installed
	build/gpu/bin/python -c 'import torch; assert torch.cuda.is_available(), "there is no GPU"'
	build/gpu/bin/python -m pytest tests/integration/test_cuda*.py
	PATH="$(abspath build/gpu)/bin:$$PATH" GPU=0 \
		sh recipes/speed/run.sh "$(DATA)" "$(SRC)" "$(TGT)" build/speed

# An environment that sees the packages of $(PYTHON), and adds ours and any wheels with no network.
build/gpu/.installed: setup.py onmt_lmm.pth $(wildcard $(WHEELS)/*.whl)
	$(PYTHON) -m venv --without-pip build/gpu
	$(PYTHON) -c 'import sys; print(*filter(None, sys.path), sep="\n")' \
		> "$$(echo build/gpu/lib/python*/site-packages)/outer.pth"
	$(if $(filter %.whl,$^),$(OFFLINE) $(filter %.whl,$^))
	$(OFFLINE) --no-build-isolation --editable .
	touch $@

$(VENV)/.installed: setup.py onmt_lmm.pth
	@echo 'Installing into $(VENV), with torch: about 5 GB and a few minutes.'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@
