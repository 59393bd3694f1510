# Sorted, since the order of a wildcard follows the locale.
STUB_SOURCES := $(sort $(wildcard hypervisor/stub/*.[cS]))
HYPERVISOR_SOURCES := $(filter-out $(STUB_SOURCES),\
	$(sort $(wildcard hypervisor/*/*.c)) $(sort $(wildcard hypervisor/*/*.S)))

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

# It needs no relocations, and takes only declarations from gnu-efi.
STUB_FLAGS := -isystem /usr/include/efi -isystem /usr/include/efi/x86_64 -DGNU_EFI_USE_MS_ABI -fshort-wchar
$(BUILD)/hypervisor/stub-objects/%.o: % hypervisor/build.mk
	$(call say,CC)$(CC) $(FREESTANDING) $(STUB_FLAGS) -fpie -fno-merge-constants -g0 -fno-ident -c $< -o $@

$(BUILD)/alcove-stub.efi: $(patsubst %,$(BUILD)/hypervisor/stub-objects/%.o,$(STUB_SOURCES) hypervisor/machine/strings.S)
	$(call say,LD)$(LD) -m i386pep --subsystem 10 --image-base 0 --disable-nxcompat --no-insert-timestamp \
		-s -e efi_main $^ -o $@

ARTEFACTS += $(BUILD)/alcove.elf $(BUILD)/alcove-stub.efi
