SHARE_UNDER_TEST := $(SHARE_FS_SOURCES) tests/unit/share/fake_kernel.c

$(eval $(call unit_test,share-server,tests/unit/share/test_server.c $(SHARE_UNDER_TEST), \
	-Xlinker --wrap=clock_gettime))
$(eval $(call unit_test,share-hiding,tests/unit/share/test_hiding.c $(SHARE_UNDER_TEST)))
$(eval $(call unit_test,share-patterns,tests/unit/share/test_patterns.c))
$(eval $(call unit_test,share-filter,tests/unit/share/test_filter.c dom0-agent/share/confine.c \
	$(SHARE_FS_SOURCES),-lseccomp))
$(eval $(call unit_test,share-device,tests/unit/share/test_device.c dom0-agent/share/device.c \
	$(SHARE_UNDER_TEST),))

# For tests/system/test_host_directories.py.
ARTEFACTS += $(BUILD)/share-mount
$(BUILD)/share-mount: $(call objects,sanitized,tests/unit/share/mount.c $(SHARE_UNDER_TEST) \
		dom0-agent/init/storage/refresher.c dom0-agent/init/storage/listers.c) \
		$(BUILD)/sanitized/libalcove.a
	$(call say,LD)$(CC) $(SANITIZERS) $^ -o $@
