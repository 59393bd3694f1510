$(eval $(call unit_test,oci-systemd,tests/unit/oci/test_systemd.c dom0-agent/oci/systemd.c,\
	-lcjson -lsystemd))
