# Earlier releases, for tests/system/test_upgrade.py. Each is an archive named after its commit.
RELEASES := $(patsubst tests/upgrade/%.tar.xz,%,$(wildcard tests/upgrade/*.tar.xz))
RELEASE_SOURCES := Makefile .ci/lint.mk include \
	$(addprefix dom0-agent/,agent base cli gateway image init policy protocol share vmm)

# "make release-archive COMMIT=..."
.PHONY: releases release-archive
release-archive:
	git archive -o tests/upgrade/$(COMMIT).tar $(COMMIT) $(RELEASE_SOURCES)
	xz -9ef -T1 tests/upgrade/$(COMMIT).tar

releases: $(RELEASES:%=$(BUILD)/releases/%/built)

# By its own Makefile, unoptimised for speed, and without warnings that a later compiler may add.
# They run on the present driver, whose ioctls are still theirs, so they are told its ABI version.
$(BUILD)/releases/%/built: tests/upgrade/%.tar.xz
	$(call say,MAKE)rm -rf $(@D) && mkdir $(@D) && tar -xf $< -C $(@D)
	@sed -i 's/^\(.define ALCOVE_ABI_VERSION\) .*/\1 $(ABI_VERSION)/' $(@D)/include/alcove/hypercall.h
	@$(MAKE) -s -C $(@D) all BUILD=build CFLAGS='-O0 -I/usr/include/nanopb' HARDENING= WARNINGS=-w \
		FILES=include >/dev/null
	@touch $@
