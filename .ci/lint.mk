# "make lint" checks everything; FILES="..." narrows it to those files and folders.
HYPERVISOR_LINE_LIMIT := 10000

SOURCE_FOLDERS := .ci dom0-agent guest-kernel-config hypervisor include tests
FILES := $(SOURCE_FOLDERS)
LINTED := $(shell find /dev/null $(FILES) -type f -not -path '*/.*_cache/*' -not -name '*.pyc')
LINTED_C := $(filter %.c %.h,$(LINTED))
LINTED_PYTHON := $(filter %.py,$(LINTED))
LINTED_SHELL = $(shell grep -lE '^#!/bin/(sh|bash|busybox sh)$$|^# shellcheck shell=' /dev/null $(LINTED))
TYPED_PYTHON := $(filter-out tests/system/%,$(LINTED_PYTHON))
# clang-tidy lacks kbuild's flags. The driver is held to kbuild's W=1 instead.
TIDIED := $(filter-out dom0-agent/driver/%,$(filter %.c,$(LINTED)))

TIDY_FLAGS = $(HOST_CPPFLAGS)
$(addprefix $(BUILD)/lint/,hypervisor/% tests/guests/% tests/unit/hypervisor/%): \
	TIDY_FLAGS = -Ihypervisor -Itests/guests -Itests/unit/hypervisor $(HOST_CPPFLAGS)
$(BUILD)/lint/hypervisor/stub/%: TIDY_FLAGS = -Ihypervisor $(STUB_FLAGS) $(HOST_CPPFLAGS)

$(BUILD)/lint/%.tidy: %.c .clang-tidy
	$(call say,TIDY)$(CC) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $@.d $<
	@clang-tidy --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics
	@touch $@
-include $(wildcard $(TIDIED:%.c=$(BUILD)/lint/%.tidy.d))

LINTERS := $(addprefix lint-,format shell python size layers tidy driver)
.PHONY: lint $(LINTERS)
lint: $(LINTERS)

# Versions disagree, and both releases of Debian have this one.
lint-format:
	@$(if $(LINTED_C),clang-format-19 --dry-run --Werror $(LINTED_C))

lint-tidy: $(TIDIED:%.c=$(BUILD)/lint/%.tidy)

lint-driver: $(if $(filter dom0-agent/driver/%,$(LINTED)),$(BUILD)/alcove.ko)

lint-shell:
	@$(if $(LINTED_SHELL),shellcheck $(LINTED_SHELL))

lint-python:
	@$(if $(LINTED_PYTHON),$(PYTHON) -m flake8 $(LINTED_PYTHON))
	@$(if $(TYPED_PYTHON),MYPYPATH=tests/lab:dom0-agent/sdk $(PYTHON) -m mypy --strict --no-error-summary \
		--cache-dir=$(BUILD)/lint/mypy $(TYPED_PYTHON))

lint-size:
	@.ci/hypervisor-size $(HYPERVISOR_LINE_LIMIT) include/alcove/hypercall.h include/alcove/vcpu_record.h \
		$$(find hypervisor -name '*.[chS]')

lint-layers:
	@$(PYTHON) .ci/layers.py dom0-agent
