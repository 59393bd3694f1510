REVIEW_SOURCES := $(wildcard dom0-agent/review/*.c)
REVIEW_LIBRARIES := -lcjson -lcrypto -lz

$(eval $(call program,alcove-review,$(REVIEW_SOURCES),$(REVIEW_LIBRARIES)))
