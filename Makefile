# Each target sets up what it needs in .venv. CONTRIBUTING.md describes them.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check

# Folders are listed too, so that deleting a source file also rebuilds.
BUILD_INPUTS := pyproject.toml CMakeLists.txt .venv/codecs $(shell find csrc)
NATIVE_SOURCES := $(shell find $(wildcard csrc tests benchmarks) \
	-name '*.cpp' -o -name '*.h' -o -name '*.hip')

# Chosen to reach each part of csrc/cpu.
SANITIZED_TESTS := anchors arrays_on_device audio audio_ops bad_images bad_samples boxes channels \
	coco_masks decoders end_markers extreme_arguments fusion jpeg_builds legacy_records mix \
	newer_rocal_ops numpy_reader orientation ownership png \
	random record_scans tensor tfrecord tfrecord_files tiff tiff_damage trace video video_pixels \
	warps webdataset webp
SANITIZED_FILES = $(foreach name,$(SANITIZED_TESTS),$(shell find tests -name test_$(name).py))
SANITIZERS ?= address,undefined thread

.PHONY: setup demo test test-all test-lowest test-newest sanitize lint format docs wheel always
.NOTPARALLEL:

setup: .venv/built
	$(PIP) install --no-compile 'rocal[docs,lint,test-all]'
	cd .venv && touch has-demo has-docs has-lint has-test has-test-all

demo: .venv/has-demo
	$(BIN)/python examples/demo.py $(ARGS)

test: .venv/has-test
	$(BIN)/python -m pytest -n auto --frameworks=skip $(ARGS)

test-all: .venv/has-test-all
	$(BIN)/python -m pytest -n auto --frameworks=require $(ARGS)

test-lowest test-newest:
	tools/test_versions.sh $(@:test-%=%) -n auto $(ARGS)

sanitize: .venv/has-test
	for sanitizers in $(SANITIZERS); do \
		ROCAL_TEST_GRAPHS=100 $(BIN)/python tests/emulator/sanitized.py $$sanitizers \
			$(SANITIZED_FILES) --frameworks=skip -k 'not gpu' $(ARGS) || exit; \
	done

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run -Werror $(NATIVE_SOURCES)

format: .venv/has-lint
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE_SOURCES)

docs: .venv/has-docs
	$(BIN)/mkdocs build --strict

# The sdist, and a wheel that is built from it and holds the codec libraries.
wheel:
	rm -rf build/wheel
	$(PYTHON) -m venv build/wheel
	build/wheel/bin/pip install --disable-pip-version-check --quiet auditwheel build patchelf
	ROCAL_REQUIRE_LIBJPEG=1 build/wheel/bin/pyproject-build --outdir build/wheel/dist
	PATH="$$PWD/build/wheel/bin:$$PATH" auditwheel repair --wheel-dir dist build/wheel/dist/*.whl
	cp build/wheel/dist/*.tar.gz dist

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Changes only when the codec libraries' headers come, go or change, which then rebuilds.
.venv/codecs: always | $(BIN)/pip
	@for header in jconfig.h libdeflate.h webp/decode.h; do \
		echo "#include <$$header>" | $(CXX) -E -dM -x c++ - 2>/dev/null; \
	done | sed -nE '/(TURBO|DEFLATE|WEBP).*VERSION/p' > $@.new
	@cmp -s $@.new $@ && rm $@.new || mv $@.new $@

# An editable install, which compiles the native module once for all the targets.
.venv/built: $(BUILD_INPUTS)
	$(PIP) install --editable .
	touch $@

# .venv/has-NAME records that the packages of the extra NAME are there too.
.venv/has-%: pyproject.toml | .venv/built
	$(PIP) install 'rocal[$*]'
	touch $@
