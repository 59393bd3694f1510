ARTEFACTS += $(BUILD)/traffic

$(BUILD)/traffic: $(call objects,obj,tests/bench/dom0/traffic.c)
	$(call say,LD)$(CC) $(CFLAGS) -static -s $^ -o $@
