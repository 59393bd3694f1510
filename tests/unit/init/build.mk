$(eval $(call unit_test,init-user,tests/unit/init/test_user.c dom0-agent/init/container/user.c))
$(eval $(call unit_test,init-relay,tests/unit/init/test_relay.c dom0-agent/init/relay.c))
