IMAGE_UNDER_TEST := $(filter-out %/main.c,$(wildcard dom0-agent/image/*.c dom0-agent/image/*/*.c))

$(foreach name,names tree,$(eval $(call unit_test,image-$(name),\
	tests/unit/image/test_$(name).c $(IMAGE_UNDER_TEST),$(IMAGE_LIBRARIES))))

$(eval $(call unit_test,cli-registry,tests/unit/image/test_client.c \
	$(addprefix dom0-agent/cli/,credentials.c options.c progress.c),-lcjson))
