# ONNX Runtime has no build for a later Python, so the one in .python-version comes first.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
IS_RECENT := -c "import sys; sys.exit(sys.version_info < (3, 14))"
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint

install: $(INSTALLED)

$(INSTALLED): requirements.txt setup.py
	@$(PYTHON) $(IS_RECENT) || { echo "make needs Python 3.14 or later. Or run: pip install ."; false; }
	@$(BIN)/python $(IS_RECENT) 2>/dev/null || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet -r requirements.txt -e '.[export,sam]'
	@# mmcv-lite asks for the desktop build of OpenCV, which a server without libGL cannot load.
	$(BIN)/python -c "import cv2" 2>/dev/null || $(BIN)/pip install --quiet --no-deps \
		--force-reinstall $$(sed -n 's/^opencv-python==/opencv-python-headless==/p' requirements.txt)
	touch $@

demo: $(INSTALLED)
	$(BIN)/python tools/demo.py

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
