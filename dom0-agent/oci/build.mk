OCI_SOURCES := $(wildcard dom0-agent/oci/*.c) \
	$(addprefix dom0-agent/cli/,options.c remote/address.c table.c terminal.c values.c)

$(eval $(call program,alcove-oci,$(OCI_SOURCES),-lcjson -pthread))
