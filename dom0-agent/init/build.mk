INIT_SOURCES := $(wildcard dom0-agent/init/*.c dom0-agent/init/*/*.c)

# Small, because every cold start copies it twice.
$(eval $(call program,alcove-init,$(INIT_SOURCES),-static -s -Xlinker --gc-sections \
	-lnghttp2 -lprotobuf-nanopb -lnettle))

$(BUILD)/obj/dom0-agent/init/trust/stores.o: $(addprefix dom0-agent/init/trust/,alcove_pip_cert.py runc)
