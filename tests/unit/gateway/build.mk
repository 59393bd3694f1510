GATEWAY_PARSERS := dom0-agent/gateway/stack/frame.c \
	$(addprefix dom0-agent/gateway/broker/,client_hello.c dns_message.c greeting.c http2_filter.c \
	policy.c sniffer.c)

$(foreach name,policy parsers greeting,$(eval $(call unit_test,gateway-$(name),\
	tests/unit/gateway/test_$(name).c $(GATEWAY_PARSERS),-lhttp_parser -lnghttp2)))

$(eval $(call unit_test,gateway-secrets,tests/unit/gateway/test_secrets.c \
	$(addprefix dom0-agent/gateway/interceptor/,credential.c framing.c scrubber.c)))
