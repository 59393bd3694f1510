GATEWAY_SOURCES := $(wildcard $(addprefix dom0-agent/gateway/,*.c asking/*.c broker/*.c stack/*.c))
GATEWAY_LIBRARIES := -lslirp -lglib-2.0 -lcares -lresolv -lhttp_parser -lnghttp2 -lseccomp
INTERCEPTOR_SOURCES := $(wildcard dom0-agent/gateway/interceptor/*.c)
INTERCEPTOR_LIBRARIES := -lssl -lcrypto -lcjson
GLIB_FLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --cflags glib-2.0))

$(BUILD)/obj/dom0-agent/gateway/stack/stack.o: PART_FLAGS = $(GLIB_FLAGS)
$(BUILD)/lint/dom0-agent/gateway/stack/stack.tidy: TIDY_FLAGS = $(HOST_CPPFLAGS) $(GLIB_FLAGS)

$(eval $(call program,alcove-gateway,$(GATEWAY_SOURCES),$(GATEWAY_LIBRARIES)))
$(eval $(call program,alcove-gateway-tls,$(GATEWAY_SOURCES) $(INTERCEPTOR_SOURCES),\
	$(GATEWAY_LIBRARIES) $(INTERCEPTOR_LIBRARIES)))
