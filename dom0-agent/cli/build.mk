$(eval $(call program,alcove,$(wildcard dom0-agent/cli/*.c),-lcjson -pthread))
