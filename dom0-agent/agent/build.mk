AGENT_SOURCES := $(wildcard dom0-agent/agent/*.c dom0-agent/agent/*/*.c)
AGENT_LIBRARIES := -lcjson -lcrypto -lhttp_parser -lmnl -lseccomp -pthread

$(eval $(call program,alcove-agent,$(AGENT_SOURCES),$(AGENT_LIBRARIES)))
