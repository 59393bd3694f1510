# The shared folders make one archive, so that each program links only the parts that it uses.
LIB := $(BUILD)/obj/libalcove.a
LIB_SOURCES := $(wildcard $(addprefix dom0-agent/,base/*.c policy/*.c protocol/*.c protocol/*/*.c stack/*.c))

$(LIB): $(call objects,obj,$(LIB_SOURCES))
	$(call say,AR)rm -f $@ && ar rcs $@ $^

$(BUILD)/sanitized/libalcove.a: $(call objects,sanitized,$(LIB_SOURCES))
	$(call say,AR)rm -f $@ && ar rcs $@ $^
