GUESTS := $(patsubst tests/guests/%.c,$(BUILD)/guests/%.bin,$(wildcard tests/guests/*.c tests/guests/kernels/*.c))
GUEST_RUNNERS := $(addprefix $(BUILD)/guests/,run-guest bad-requests free-bytes)
GUEST_RUNTIME := $(addprefix $(BUILD)/hypervisor/tests/guests/runtime/,start.S.o guest.c.o)

# Built like the hypervisor, but linked low.
$(BUILD)/hypervisor/tests/guests/%.o: tests/guests/%
	$(call say,CC)$(CC) $(FREESTANDING) -Itests/guests --param=min-pagesize=0 -c $< -o $@

$(BUILD)/guests/%.bin: tests/guests/runtime/guest.ld $(GUEST_RUNTIME) $(BUILD)/hypervisor/tests/guests/%.c.o
	$(call say,LD)$(LD) -T $^ -o $@

$(BUILD)/obj/tests/guests/%.o: PART_FLAGS := -Itests/guests
$(BUILD)/guests/run-guest: $(call objects,obj,$(addprefix tests/guests/runner/,run_guest.c zone.c))
$(BUILD)/guests/bad-requests: $(call objects,obj,$(addprefix tests/guests/runner/,bad_requests.c zone.c))
$(BUILD)/guests/free-bytes: $(call objects,obj,$(addprefix tests/guests/runner/,free_bytes.c zone.c))
$(GUEST_RUNNERS):
	$(call say,LD)$(CC) $(CFLAGS) $(LDFLAGS) $^ -pthread -o $@

$(BUILD)/guests/guests.json: tests/guests/guests.json
	$(call say,COPY)cp $< $@

$(BUILD)/guests/image.tar: $(BUILD)/obj/tests/guests/image/workload.o tests/guests/image/make-archive
	$(call say,IMAGE)$(CC) $(CFLAGS) $(LDFLAGS) -static -s $< -o $(basename $<) && $(word 2,$^) $(basename $<) $@

.PHONY: guests
guests: $(GUESTS) $(GUEST_RUNNERS) $(addprefix $(BUILD)/guests/,guests.json image.tar)
ARTEFACTS += guests
