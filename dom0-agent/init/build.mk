INIT_SOURCES := $(wildcard dom0-agent/init/*.c dom0-agent/init/*/*.c)

# Small, because every cold start copies it twice.
$(eval $(call program,alcove-init,$(INIT_SOURCES),-static -s -Xlinker --gc-sections \
	-lnghttp2 -lprotobuf-nanopb))
