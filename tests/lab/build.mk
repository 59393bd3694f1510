ARTEFACTS += $(BUILD)/bin/alcove-lab

$(BUILD)/lab-server: $(call objects,obj,$(wildcard tests/lab/server/*.c))
	$(call say,LD)$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@

$(BUILD)/bin/alcove-lab: tests/lab/launcher.in $(BUILD)/lab-server
	$(call say,GEN)sed 's|@SOURCE@|$(CURDIR)/tests/lab|' $< >$@ && chmod +x $@
