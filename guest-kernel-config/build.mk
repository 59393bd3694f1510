ARTEFACTS += $(BUILD)/zone-kernel

$(BUILD)/zone-kernel: $(wildcard guest-kernel-config/* /usr/src/linux-source-6.12.tar.xz)
	$(call say,KERNEL)guest-kernel-config/build-kernel $@
