$(eval $(call program,alcove-agent,$(wildcard dom0-agent/agent/*.c),-lcjson -pthread))
