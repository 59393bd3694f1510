VMM_SOURCES := $(wildcard dom0-agent/vmm/*.c dom0-agent/vmm/*/*.c)
$(eval $(call program,alcove-vmm,$(VMM_SOURCES),-lfdt -lseccomp))
