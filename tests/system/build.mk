# Runs inside zones, for checks that a shell cannot make.
ARTEFACTS += $(BUILD)/zone-probe

$(BUILD)/zone-probe: $(call objects,obj,$(wildcard tests/system/probe/*.c))
	$(call say,LD)$(CC) $(CFLAGS) -static -s $^ -o $@

ARTEFACTS += $(BUILD)/network-probe

$(BUILD)/network-probe: tests/system/internet/probe.c
	$(call say,CC)musl-gcc $(HOST_CPPFLAGS) $(WARNINGS) $(CFLAGS) -static -s $< -o $@

# The parts of test-full. What has passed is noted under a digest of the sources, and not run again.
FULL_PARTS = native $(FUZZ_TARGETS:%=fuzz-%) slow ssh intel
FULL_FUZZ_SECONDS ?= 600
PASSED = $(BUILD)/passed/$(shell git ls-files -coz --exclude-standard $(READ) | xargs -0 cat | sha256sum | cut -c1-16)
# Under "make -n" a recipe that starts make still runs, and that has passed nothing.
keep_note = $(if $(findstring n,$(firstword -$(MAKEFLAGS))),true,mkdir -p $${note%/*} && touch $$note)
once = @note=$(PASSED)/$@; [ -e $$note ] || { $(1) && $(keep_note); }

.PHONY: full-native full-slow full-ssh full-intel
full-native:
	$(call once,$(MAKE) $(PARALLEL) lint unit)
full-fuzz-%: READ = Makefile dom0-agent hypervisor include tests/fuzz tests/unit
full-fuzz-%:
	$(call once,$(MAKE) --no-print-directory fuzz-$* FUZZ_SECONDS=$(FULL_FUZZ_SECONDS))
full-slow:
	$(PYTEST) --resume=$(PASSED)/$@ --slow
full-ssh:
	$(PYTEST) --resume=$(PASSED)/$@ --slow --over-ssh
full-intel:
	$(PYTEST) --resume=$(PASSED)/$@ --lab-cpu=intel
