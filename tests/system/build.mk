# Runs inside zones, for checks that a shell cannot make.
ARTEFACTS += $(BUILD)/zone-probe

$(BUILD)/zone-probe: $(call objects,obj,$(wildcard tests/system/probe/*.c))
	$(call say,LD)$(CC) $(CFLAGS) -static -s $^ -o $@

ARTEFACTS += $(BUILD)/network-probe

$(BUILD)/network-probe: tests/system/internet/probe.c
	$(call say,CC)musl-gcc $(HOST_CPPFLAGS) $(WARNINGS) $(CFLAGS) -static -s $< -o $@
