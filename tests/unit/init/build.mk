$(eval $(call unit_test,init-user,tests/unit/init/test_user.c dom0-agent/init/container/user.c))
$(eval $(call unit_test,init-pump,tests/unit/init/test_pump.c dom0-agent/init/pump.c))
$(eval $(call unit_test,init-trust,tests/unit/init/test_trust.c dom0-agent/init/trust/der.c \
	dom0-agent/init/trust/java_store.c dom0-agent/init/trust/traces.c \
	dom0-agent/agent/features/identity/x509.c,-lnettle -lcrypto))
