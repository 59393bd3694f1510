HYPERVISOR_TESTS := tests/unit/hypervisor
HYPERVISOR_ON_FAKE := $(HYPERVISOR_LOGIC) $(wildcard $(HYPERVISOR_TESTS)/fake/*.c) $(HYPERVISOR_TESTS)/host.c

$(BUILD)/sanitized/hypervisor/%.o: PART_FLAGS := -Ihypervisor -fno-strict-aliasing
$(BUILD)/sanitized/$(HYPERVISOR_TESTS)/%.o: PART_FLAGS := -Ihypervisor -I$(HYPERVISOR_TESTS) -Wno-unused-parameter

$(foreach name,$(patsubst $(HYPERVISOR_TESTS)/test_%.c,%,$(wildcard $(HYPERVISOR_TESTS)/test_*.c)),\
	$(eval $(call unit_test,hypervisor-$(name),$(HYPERVISOR_TESTS)/test_$(name).c $(HYPERVISOR_ON_FAKE))))
