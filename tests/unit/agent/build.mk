AGENT_UNDER_TEST := $(filter-out %/main.c,$(AGENT_SOURCES))

$(foreach name,config workload status host zones request mounts audit mask identity pressure,$(eval $(call unit_test,agent-$(name),\
	tests/unit/agent/test_$(name).c $(AGENT_UNDER_TEST),$(AGENT_LIBRARIES))))
$(eval $(call unit_test,agent-share,tests/unit/agent/test_share.c dom0-agent/init/storage/seed.c \
	dom0-agent/share/id_map.c dom0-agent/share/mode_filter.c,-lcjson -lseccomp))
$(eval $(call unit_test,agent-dedicated,tests/unit/agent/test_dedicated.c $(AGENT_UNDER_TEST),\
	$(AGENT_LIBRARIES) -Xlinker --wrap=mkdirat -Xlinker --wrap=unlinkat))
