CLI_UNDER_TEST := $(filter-out %/main.c,$(CLI_SOURCES))

$(foreach name,host_check mcp options units text format,$(eval $(call unit_test,cli-$(name),\
	tests/unit/cli/test_$(name).c $(CLI_UNDER_TEST),-lcjson)))
