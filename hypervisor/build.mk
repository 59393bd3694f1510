# Sorted, since the order of a wildcard follows the locale.
HYPERVISOR_SOURCES := $(sort $(wildcard hypervisor/*/*.c)) $(sort $(wildcard hypervisor/*/*.S))

# All that needs no privileged instruction, for the unit tests.
HYPERVISOR_LOGIC := $(filter-out hypervisor/machine/% %.S,$(HYPERVISOR_SOURCES))

# No vector registers: they hold a guest's values. No red zone: NMIs use the same stack.
FREESTANDING := -std=gnu11 -Iinclude -Ihypervisor -ffreestanding -fno-pie -fno-stack-protector \
	-fcf-protection=none -fno-asynchronous-unwind-tables -fno-strict-aliasing \
	-mgeneral-regs-only -mno-red-zone -O2 -g $(WARNINGS) -MMD -MP

# With retpolines and no jump tables, there is no indirect branch whose prediction a zone could train.
HYPERVISOR_HARDENING := -fstack-protector-strong -mstack-protector-guard=global \
	-mindirect-branch=thunk -mindirect-branch-register -fno-jump-tables

# The debugging information names no folder, so that the result is the same in any.
$(BUILD)/hypervisor/%.o: % hypervisor/build.mk
	$(call say,CC)$(CC) $(FREESTANDING) $(HYPERVISOR_HARDENING) -mcmodel=kernel -Wframe-larger-than=10240 \
		-ffile-prefix-map="$$PWD"=. -c $< -o $@

$(BUILD)/alcove.elf: hypervisor/image.ld $(HYPERVISOR_SOURCES:%=$(BUILD)/hypervisor/%.o)
	$(call say,LD)$(LD) -n -z max-page-size=0x1000 --no-warn-rwx-segments -T $^ -o $@

ARTEFACTS += $(BUILD)/alcove.elf
