IMAGE_SOURCES := $(wildcard dom0-agent/image/*.c dom0-agent/image/*/*.c)
IMAGE_LIBRARIES := -larchive -lsquashfs -lcurl -lcrypto -lcjson -lseccomp -pthread

$(eval $(call program,alcove-image,$(IMAGE_SOURCES),$(IMAGE_LIBRARIES)))
