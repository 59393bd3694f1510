AGENT_SOURCES := $(sort $(shell find dom0-agent/agent -name '*.c'))
AGENT_LIBRARIES := -lcjson -lcrypto $(HTTP_LIBRARY) -lmnl -lseccomp -pthread

$(eval $(call program,alcove-agent,$(AGENT_SOURCES),$(AGENT_LIBRARIES)))
