$(eval $(call unit_test,call-filter,tests/unit/confinement/test_call_filter.c \
	dom0-agent/init/call_filter.c $(addprefix dom0-agent/agent/,docker_profile.c names.c schema.c \
	engine/seccomp_profile.c),-lcjson -lseccomp -pthread))
