BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,micro traffic)
ARTEFACTS += $(BENCH_PROGRAMS)

$(BENCH_PROGRAMS): $(BUILD)/bench/%: $(BUILD)/obj/tests/bench/programs/%.o
	$(call say,LD)$(CC) $(CFLAGS) -static -s $^ -o $@
