VMM_SOURCES := $(wildcard dom0-agent/vmm/*.c dom0-agent/vmm/*/*.c)
# Static, because loading three libraries would be a tenth of a start.
$(eval $(call program,alcove-vmm,$(VMM_SOURCES),-static-pie -lfdt -lseccomp))
