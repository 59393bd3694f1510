SHARE_FS_SOURCES := $(wildcard dom0-agent/share/fs/*.c)
# Static, like the VMM: every container of an engine waits for it.
$(eval $(call program,alcove-share,$(wildcard dom0-agent/share/*.c) $(SHARE_FS_SOURCES),-static-pie -lseccomp))
