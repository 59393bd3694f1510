UNIT_TESTS += unit-layers
.PHONY: unit-layers
unit-layers:
	$(PYTHON) -B -m pytest -q -p no:cacheprovider tests/unit/lint
