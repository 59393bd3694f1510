GATEWAY_SOURCES := $(wildcard dom0-agent/gateway/*.c dom0-agent/gateway/*/*.c)
GLIB_FLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags glib-2.0))

$(BUILD)/obj/dom0-agent/gateway/stack/stack.o: PART_FLAGS = $(GLIB_FLAGS)
$(BUILD)/lint/dom0-agent/gateway/stack/stack.tidy: TIDY_FLAGS = $(HOST_CPPFLAGS) $(GLIB_FLAGS)

$(eval $(call program,alcove-gateway,$(GATEWAY_SOURCES),-lslirp -lglib-2.0 -lcares -lhttp_parser -lseccomp))
