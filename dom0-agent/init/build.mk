# Small, because every cold start copies it twice.
$(eval $(call program,alcove-init,$(wildcard dom0-agent/init/*.c),-static -s -Xlinker --gc-sections \
	-lnghttp2 -lprotobuf-nanopb))
