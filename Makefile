# Each part describes itself in a build.mk beside its source, with the two templates below.
BUILD ?= build
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

DEBIAN_RELEASE := $(shell . /etc/os-release && echo $$VERSION_ID)

WARNINGS := -Wall -Wextra -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
# Debian 13 keeps the headers of nanopb in a folder.
HOST_CPPFLAGS := -std=gnu11 -D_GNU_SOURCE -Iinclude -Idom0-agent -isystem /usr/include/nanopb
ifeq ($(DEBIAN_RELEASE),12)
HTTP_LIBRARY := -lhttp_parser
else
HTTP_LIBRARY := -lllhttp
HOST_CPPFLAGS += -DHAS_LLHTTP
endif
CFLAGS ?= -O2 -g
HARDENING := -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

# V=1 shows the commands.
say = @mkdir -p $(@D); $(if $(V),set -x,echo '  $(1) $@');
objects = $(patsubst %,$(BUILD)/$(1)/%.o,$(basename $(2)))

$(BUILD)/obj/%.o: %.c
	$(call say,CC)$(CC) $(HOST_CPPFLAGS) $(PART_FLAGS) $(WARNINGS) $(HARDENING) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/sanitized/%.o: %.c
	$(call say,CC)$(CC) $(HOST_CPPFLAGS) $(PART_FLAGS) $(WARNINGS) $(SANITIZERS) -MMD -MP -c $< -o $@

# $(eval $(call program,NAME,SOURCES,LINK_FLAGS))
define program
PROGRAMS += $(BUILD)/bin/$(1)
$(BUILD)/bin/$(1): $(call objects,obj,$(2)) $(LIB)
	$$(call say,LD)$$(CC) $$(CFLAGS) $$(LDFLAGS) -Wl,-z,relro,-z,now $$^ $(3) -o $$@
endef

# $(eval $(call unit_test,NAME,SOURCES,LINK_FLAGS)); "make unit-NAME" runs that one alone.
define unit_test
UNIT_TESTS += unit-$(1)
$(BUILD)/unit/$(1): $(call objects,sanitized,$(2)) $(BUILD)/sanitized/libalcove.a
	$$(call say,LD)$$(CC) $$(SANITIZERS) $$^ $(3) -lcmocka -o $$@
.PHONY: unit-$(1)
unit-$(1): $(BUILD)/unit/$(1)
	timeout 300 $$<
endef

include dom0-agent/base/build.mk
include $(filter-out dom0-agent/base/build.mk,$(wildcard */build.mk */*/build.mk tests/unit/*/build.mk))
-include $(shell find $(BUILD)/obj $(BUILD)/sanitized $(BUILD)/hypervisor -name '*.d' 2>/dev/null)
include .ci/lint.mk

# Debian's own, which sees Debian's packages whatever else is on the PATH.
PYTHON := /usr/bin/python3
PYTEST := $(PYTHON) -m pytest tests/system --build=$(BUILD) $(PYTEST_FLAGS)
PARALLEL := --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

.PHONY: all unit check setup demo test test-full bench clean
all: $(PROGRAMS) $(ARTEFACTS)
unit: $(UNIT_TESTS)

check:
	@$(MAKE) $(PARALLEL) lint unit FILES="$$(.ci/changed-files $(SOURCE_FOLDERS) | xargs)"

setup:
	@tests/lab/install-packages

# These start make again, since the build.mk files ask about packages that setup installs.
demo: setup
	@$(MAKE) $(PARALLEL) all
	@tests/lab/demo $(BUILD)/bin/alcove-lab

test: setup
	@$(MAKE) $(PARALLEL) all lint unit
	$(PYTEST) --numprocesses=2 --dist=loadgroup

test-full: setup
	@$(MAKE) $(PARALLEL) all
	@$(MAKE) --no-print-directory --keep-going $(addprefix full-,$(or $(PARTS),$(FULL_PARTS)))

bench: setup
	@$(MAKE) $(PARALLEL) all
	PYTHONPATH=tests:tests/lab $(PYTHON) -m bench --build=$(BUILD) $(BENCH_FLAGS)

clean:
	[ ! -e $(BUILD)/lab/lab.json ] || ALCOVE_LAB=$(BUILD)/lab $(BUILD)/bin/alcove-lab down
	rm -rf $(BUILD)
