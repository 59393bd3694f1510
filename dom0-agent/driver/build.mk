# The kernel that Debian's package of headers stands for today. On Debian 12, the plain name is 6.1's.
DOM0_HEADERS := $(if $(filter 12,$(DEBIAN_RELEASE)),linux-headers-6.12-amd64,linux-headers-amd64)
DOM0_KERNEL ?= $(shell dpkg-query -W -f '$${Depends}' $(DOM0_HEADERS) | sed -E 's/.*linux-headers-([^ ,]+).*/\1/')
DRIVER_FILES := $(wildcard dom0-agent/driver/*.[ch]) dom0-agent/driver/Kbuild

# Kbuild writes beside the source, so it is given a folder of links.
$(BUILD)/alcove.ko: $(DRIVER_FILES) include/alcove/driver.h include/alcove/hypercall.h include/alcove/vcpu_record.h \
		$(wildcard /usr/src/linux-headers-6.12*-amd64)
	$(call say,KBUILD)mkdir -p $(BUILD)/driver && ln -sft $(BUILD)/driver $(abspath $(DRIVER_FILES) include)
	@$(MAKE) -s -C /lib/modules/$(DOM0_KERNEL)/build M=$(abspath $(BUILD)/driver) BUILD= W=1 \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules
	@strip --strip-debug $(BUILD)/driver/alcove.ko -o $@

ARTEFACTS += $(BUILD)/alcove.ko
