$(eval $(call unit_test,init-user,tests/unit/init/test_user.c dom0-agent/init/container/user.c))
$(eval $(call unit_test,init-pump,tests/unit/init/test_pump.c dom0-agent/init/pump.c))
