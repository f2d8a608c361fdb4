# Each target sets up the virtual environment that it needs, from the versions in requirements/pins.txt.
PYTHON ?= python3
EXTRAS = $(shell $(PYTHON) -c "import tomllib; \
	print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['optional-dependencies'], sep=',')")
PINS := requirements/pins.txt
INSTALL := -m pip install --quiet --disable-pip-version-check --no-compile
# Workers fill the cores, so threads within each would only compete.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1
PYTEST := -m pytest --numprocesses auto --dist worksteal

.PHONY: demo test test-newest lint pins

# Estimate policies' values from a fresh log, beside their true values.
demo: .venv/core.stamp
	.venv/bin/offeval demo

# All tests, with every extra. d3rlpy holds Gymnasium at 1.0.0.
test: .venv/dev.stamp
	$(ONE_THREAD) .venv/bin/python $(PYTEST)

# The same tests, with the newest Gymnasium and no extras.
test-newest: .venv-newest/test.stamp
	.venv-newest/bin/python $(INSTALL) --upgrade gymnasium
	$(ONE_THREAD) .venv-newest/bin/python $(PYTEST)

lint: .venv/dev.stamp
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

# Record what .venv holds. A label such as +cpu is dropped, so that each platform takes its own build.
pins:
	{ grep '^#' $(PINS); .venv/bin/python -m pip freeze --exclude-editable | sed 's/+.*//'; } > .venv/pins.txt
	mv .venv/pins.txt $(PINS)

.venv/pyvenv.cfg .venv-newest/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

# PyTorch goes in first and alone, so that a build already there, or the one that pip is set to prefer, is kept.
.venv/core.stamp .venv-newest/core.stamp: %/core.stamp: pyproject.toml $(PINS) | %/pyvenv.cfg
	$*/bin/python $(INSTALL) --constraint $(PINS) $$(grep '^torch==' $(PINS))
	$*/bin/python $(INSTALL) --constraint $(PINS) --editable .
	touch $@

.venv/dev.stamp: .venv/core.stamp requirements/dev.txt requirements/test.txt
	.venv/bin/python $(INSTALL) --constraint $(PINS) --requirement requirements/dev.txt --editable ".[$(EXTRAS)]"
	touch $@

.venv-newest/test.stamp: .venv-newest/core.stamp requirements/test.txt
	.venv-newest/bin/python $(INSTALL) --constraint $(PINS) --requirement requirements/test.txt
	touch $@
