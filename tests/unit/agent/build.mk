AGENT_UNDER_TEST := $(filter-out %/main.c,$(AGENT_SOURCES))
FAKE_HOST := $(addprefix tests/unit/agent/,fake_host.c fake_helpers.c)
FAKE_HOST_SEAMS := ioctl spawn_run spawn_start events_emit dedicated_grant dedicated_withdraw \
	$(addprefix cgroup_,create open limit_cpus remove kill)

$(foreach name,config image_config ports_and_health workload status host zones request mounts audit report usage mask identity pressure formats sizing,\
	$(eval $(call unit_test,agent-$(name),tests/unit/agent/test_$(name).c $(AGENT_UNDER_TEST),\
	$(AGENT_LIBRARIES))))
$(foreach name,lifecycle failed_starts recovery grants,\
	$(eval $(call unit_test,agent-$(name),tests/unit/agent/test_$(name).c $(FAKE_HOST) \
	$(AGENT_UNDER_TEST),$(AGENT_LIBRARIES) $(FAKE_HOST_SEAMS:%=-Xlinker --wrap=%))))
$(eval $(call unit_test,agent-networks,tests/unit/agent/test_networks.c $(FAKE_HOST) $(AGENT_UNDER_TEST) \
	dom0-agent/gateway/peers/envelope.c,$(AGENT_LIBRARIES) $(FAKE_HOST_SEAMS:%=-Xlinker --wrap=%)))
$(eval $(call unit_test,agent-share,tests/unit/agent/test_share.c dom0-agent/init/storage/seed.c \
	dom0-agent/share/id_map.c,-lcjson))
$(eval $(call unit_test,agent-dedicated,tests/unit/agent/test_dedicated.c $(AGENT_UNDER_TEST),\
	$(AGENT_LIBRARIES) -Xlinker --wrap=mkdirat -Xlinker --wrap=unlinkat))
