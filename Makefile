PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint

install: $(INSTALLED)

$(INSTALLED): requirements.txt setup.py
	$(PYTHON) -m venv .venv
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
