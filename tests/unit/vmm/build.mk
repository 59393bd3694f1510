VMM_TESTS := tests/unit/vmm
# Everything but main() and the jail, on a fake zone that stands in for the driver's ioctls.
VMM_UNDER_TEST := $(filter-out %/main.c %/confine.c,$(wildcard dom0-agent/vmm/*.c dom0-agent/vmm/*/*.c)) \
	$(VMM_TESTS)/fake_zone.c
VMM_TEST_LIBRARIES := -lfdt -Xlinker --wrap=ioctl

$(foreach name,cpu virtio console vsock boot patience barrier layers net,$(eval $(call unit_test,vmm-$(name),\
	$(VMM_TESTS)/test_$(name).c $(VMM_UNDER_TEST),$(VMM_TEST_LIBRARIES))))
$(eval $(call unit_test,vmm-block,$(VMM_TESTS)/test_block.c $(VMM_UNDER_TEST),\
	$(VMM_TEST_LIBRARIES) -Xlinker --wrap=fstatfs -Xlinker --wrap=clock_nanosleep))
$(eval $(call unit_test,vmm-slow_disk,$(VMM_TESTS)/test_slow_disk.c $(VMM_UNDER_TEST),\
	$(VMM_TEST_LIBRARIES) $(patsubst %,-Xlinker --wrap=%,\
	preadv2 pwritev fdatasync fallocate clock_nanosleep pthread_create)))
$(foreach name,session ending messages rest,$(eval $(call unit_test,vmm-$(name),\
	$(VMM_TESTS)/test_$(name).c $(VMM_TESTS)/fake_init.c $(VMM_UNDER_TEST),\
	$(VMM_TEST_LIBRARIES) -Xlinker --wrap=_exit -Xlinker --wrap=fdatasync)))
$(foreach name,zone_log tree jail blank_disk,$(eval $(call unit_test,vmm-$(name),\
	$(VMM_TESTS)/test_$(name).c,-lseccomp)))
$(eval $(call unit_test,vmm-confinement,$(VMM_TESTS)/test_confinement.c dom0-agent/vmm/confine.c \
	dom0-agent/gateway/broker/confine.c,-lseccomp))
$(foreach name,tcp tcp_transfers,$(eval $(call unit_test,vmm-$(name),\
	$(VMM_TESTS)/test_$(name).c $(VMM_TESTS)/tcp_ends.c $(VMM_TESTS)/fake_link.c)))
