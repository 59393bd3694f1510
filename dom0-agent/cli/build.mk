CLI_SOURCES := $(wildcard dom0-agent/cli/*.c dom0-agent/cli/*/*.c)

$(eval $(call program,alcove,$(CLI_SOURCES),-lcjson -pthread))
