ARTEFACTS += $(BUILD)/template-lesson

# An image with the layout of a small real one, compressed as alcove-image does it.
$(BUILD)/template-lesson: $(call objects,obj,dom0-agent/warm_up/main.c)
	$(call say,IMAGE)rm -rf $@.root && mkdir -p $(addprefix $@.root/,bin dev etc proc sys tmp)
	@$(CC) $(CFLAGS) $(LDFLAGS) -static -s $< -o $@.root/bin/warm-up
	@ln -s warm-up $@.root/bin/sh
	@echo root:x:0:0::/:/bin/sh >$@.root/etc/passwd && echo root:x:0: >$@.root/etc/group
	@mksquashfs $@.root $@ -comp lz4 -b 64K -all-root -all-time 0 -mkfs-time 0 \
		-noappend -quiet -no-progress
	@rm -r $@.root
