GATEWAY_SOURCES := $(wildcard $(addprefix dom0-agent/gateway/,*.c asking/*.c broker/*.c peers/*.c))
GATEWAY_LIBRARIES := -lcares -lresolv $(HTTP_LIBRARY) -lnghttp2 -lseccomp
INTERCEPTOR_SOURCES := $(wildcard dom0-agent/gateway/interceptor/*.c)
INTERCEPTOR_LIBRARIES := -lssl -lcrypto -lcjson

$(eval $(call program,alcove-gateway,$(GATEWAY_SOURCES),$(GATEWAY_LIBRARIES)))
$(eval $(call program,alcove-gateway-tls,$(GATEWAY_SOURCES) $(INTERCEPTOR_SOURCES),\
	$(GATEWAY_LIBRARIES) $(INTERCEPTOR_LIBRARIES)))

RESOLVER_SOURCES := $(addprefix dom0-agent/gateway/,resolver/lookups.c broker/dns_message.c)

$(eval $(call program,alcove-resolver,dom0-agent/gateway/resolver/main.c $(RESOLVER_SOURCES),\
	-lresolv -lseccomp))
