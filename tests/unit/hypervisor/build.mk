HYPERVISOR_TESTS := tests/unit/hypervisor
HYPERVISOR_ON_FAKE := $(HYPERVISOR_LOGIC) $(wildcard $(HYPERVISOR_TESTS)/fake/*.c) $(HYPERVISOR_TESTS)/host.c

$(BUILD)/sanitized/hypervisor/%.o: PART_FLAGS := -Ihypervisor -fno-strict-aliasing
$(BUILD)/sanitized/$(HYPERVISOR_TESTS)/%.o: PART_FLAGS := -Ihypervisor -I$(HYPERVISOR_TESTS) -Wno-unused-parameter

$(foreach name,$(patsubst $(HYPERVISOR_TESTS)/test_%.c,%,$(wildcard $(HYPERVISOR_TESTS)/test_*.c)),\
	$(eval $(call unit_test,hypervisor-$(name),$(HYPERVISOR_TESTS)/test_$(name).c $(HYPERVISOR_ON_FAKE))))

# ThreadSanitizer cannot be combined with the others, and GCC 12's fails under wide address randomisation.
$(BUILD)/sanitized/threads/%.o: %.c
	$(call say,CC)$(CC) $(HOST_CPPFLAGS) -Ihypervisor -I$(HYPERVISOR_TESTS) -fno-strict-aliasing \
		$(WARNINGS) -Wno-unused-parameter -Wno-tsan -O1 -g -fsanitize=thread -MMD -MP -c $< -o $@

$(BUILD)/unit/hypervisor-races: $(call objects,sanitized/threads,$(HYPERVISOR_TESTS)/races.c $(HYPERVISOR_ON_FAKE))
	$(call say,LD)$(CC) -fsanitize=thread $^ -lcmocka -o $@ \
		-Wl,--wrap=this_cpu,--wrap=window_open,--wrap=window_close,--wrap=cache_flush_page

UNIT_TESTS += unit-hypervisor-races
.PHONY: unit-hypervisor-races
unit-hypervisor-races: $(BUILD)/unit/hypervisor-races
	timeout 300 setarch -R $<

# Without sanitizers, which would make seconds into minutes.
$(BUILD)/obj/$(HYPERVISOR_TESTS)/tlb_search/%.o: PART_FLAGS := -Ihypervisor -Wno-unused-parameter
$(BUILD)/unit/hypervisor-tlb-search: $(call objects,obj,$(wildcard $(HYPERVISOR_TESTS)/tlb_search/*.c))
	$(call say,LD)$(CC) $^ -lcmocka -o $@

UNIT_TESTS += unit-hypervisor-tlb-search
.PHONY: unit-hypervisor-tlb-search
unit-hypervisor-tlb-search: $(BUILD)/unit/hypervisor-tlb-search
	timeout 300 $<
