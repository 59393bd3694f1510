INIT_SOURCES := $(wildcard dom0-agent/init/*.c dom0-agent/init/*/*.c)

# Small, because every cold start copies it twice.
$(eval $(call program,alcove-init,$(INIT_SOURCES),-static -s -Xlinker --gc-sections \
	-lnghttp2 -lprotobuf-nanopb -lnettle))

$(BUILD)/obj/dom0-agent/init/trust/stores.o: $(addprefix dom0-agent/init/trust/,alcove_pip_cert.py runc)

ARTEFACTS += $(BUILD)/template-lesson

# The image of a template's warm-up copy, compressed as alcove-image does it. Its shell is only read.
$(BUILD)/template-lesson: $(BUILD)/bin/alcove-init
	$(call say,IMAGE)rm -rf $@.root && mkdir -p $(addprefix $@.root/,bin dev etc proc sys tmp)
	@head -c 512K $< >$@.root/bin/program
	@ln -s program $@.root/bin/sh
	@echo root:x:0:0::/:/bin/sh >$@.root/etc/passwd && echo root:x:0: >$@.root/etc/group
	@mksquashfs $@.root $@ -comp lz4 -b 64K -all-root -all-time 0 -mkfs-time 0 \
		-noappend -quiet -no-progress
	@rm -r $@.root
