AGENT_UNDER_TEST := $(filter-out %/main.c,$(wildcard dom0-agent/agent/*.c))

$(foreach name,config workload status host zones request,$(eval $(call unit_test,agent-$(name),\
	tests/unit/agent/test_$(name).c $(AGENT_UNDER_TEST),-lcjson)))
