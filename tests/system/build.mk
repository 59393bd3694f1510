# Runs inside zones, for checks that a shell cannot make.
ARTEFACTS += $(BUILD)/zone-probe

$(BUILD)/zone-probe: $(call objects,obj,$(wildcard tests/system/probe/*.c))
	$(call say,LD)$(CC) $(CFLAGS) -static -s $^ -o $@
