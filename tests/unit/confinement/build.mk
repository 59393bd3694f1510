$(eval $(call unit_test,call-filter,tests/unit/confinement/test_call_filter.c \
	dom0-agent/init/container/call_filter.c \
	$(addprefix dom0-agent/agent/model/,seccomp_profile.c words.c),\
	-lcjson -lseccomp -pthread))
