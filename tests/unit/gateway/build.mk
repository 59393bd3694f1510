GATEWAY_PARSERS := $(addprefix dom0-agent/gateway/broker/,client_hello.c dns_message.c dns_plan.c greeting.c \
	http2_filter.c name_servers.c policy.c seats.c sniffer.c)

$(foreach name,policy parsers greeting http dns limits remedies,$(eval $(call unit_test,gateway-$(name),\
	tests/unit/gateway/test_$(name).c $(GATEWAY_PARSERS),$(HTTP_LIBRARY) -lnghttp2 -lresolv)))

$(eval $(call unit_test,gateway-bindings,tests/unit/gateway/test_bindings.c \
	$(addprefix dom0-agent/gateway/broker/,bindings.c policy.c)))

$(eval $(call unit_test,gateway-asking,tests/unit/gateway/test_asking.c \
	$(wildcard dom0-agent/gateway/asking/*.c) \
	$(addprefix dom0-agent/gateway/broker/,bindings.c broker.c budget.c dns_plan.c mappings.c policy.c),\
	-Xlinker --wrap=clock_gettime -Xlinker --wrap=connect))

$(eval $(call unit_test,gateway-secrets,tests/unit/gateway/test_secrets.c \
	$(addprefix dom0-agent/gateway/interceptor/,credential.c framing.c scrubber.c)))

$(eval $(call unit_test,gateway-sigv4,tests/unit/gateway/test_sigv4.c \
	$(addprefix dom0-agent/gateway/interceptor/,fields.c sigv4.c),-lcrypto))

# All of the interceptor but its TLS.
FAKE_SESSION_SOURCES := tests/unit/gateway/fake_session.c dom0-agent/gateway/broker/policy.c \
	$(filter-out %/certificates.c %/interceptor.c %/tls_end.c,$(INTERCEPTOR_SOURCES))
FAKE_SESSION_LIBRARIES := $(HTTP_LIBRARY) -lnghttp2 $(INTERCEPTOR_LIBRARIES)

$(eval $(call unit_test,gateway-exchanges,tests/unit/gateway/test_exchanges.c \
	$(FAKE_SESSION_SOURCES),$(FAKE_SESSION_LIBRARIES)))

$(eval $(call unit_test,gateway-resolver,tests/unit/gateway/test_resolver.c \
	dom0-agent/gateway/resolver/lookups.c dom0-agent/gateway/broker/dns_message.c,-lresolv))

$(eval $(call unit_test,gateway-jailed,tests/unit/gateway/test_jailed.c \
	$(addprefix dom0-agent/gateway/,broker/confine.c broker/name_servers.c broker/upstream.c interceptor/certificates.c),\
	-lcares -lssl -lcrypto -lseccomp))
