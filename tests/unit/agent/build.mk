AGENT_UNDER_TEST := $(filter-out %/main.c,$(wildcard dom0-agent/agent/*.c))

$(foreach name,config workload status host zones request mounts,$(eval $(call unit_test,agent-$(name),\
	tests/unit/agent/test_$(name).c $(AGENT_UNDER_TEST),-lcjson)))
$(eval $(call unit_test,agent-share,tests/unit/agent/test_share.c dom0-agent/init/seed.c \
	dom0-agent/share/id_map.c dom0-agent/share/mode_filter.c,-lcjson -lseccomp))
