PACKAGING := dom0-agent/packaging
ALCOVE_VERSION := $(shell sed -n 's/^.define ALCOVE_VERSION "\(.*\)"/\1/p' dom0-agent/protocol/api.h)
ABI_VERSION := $(shell sed -n 's/^.define ALCOVE_ABI_VERSION //p' include/alcove/hypercall.h)

# GRUB and DKMS look only in /boot, /etc and /usr/src, so their files and /usr/lib/alcove-boot ignore PREFIX.
PREFIX ?= /usr/local
UNIT_FOLDER ?= $(PREFIX)/lib/systemd/system

# Read from the other parts' files, since make may include them after this one.
PRODUCT_PROGRAMS := $(shell sed -n 's/.*call program,\([a-z0-9-]*\),.*/\1/p' dom0-agent/*/build.mk)
COMMANDS := $(filter alcove alcove-oci,$(PRODUCT_PROGRAMS))
HELPERS := $(filter-out $(COMMANDS),$(PRODUCT_PROGRAMS))
OCI_EXAMPLES := $(wildcard dom0-agent/oci/examples/*)
MANUAL := $(BUILD)/manual
# What "alcove host selftest" gives to run-guest and to the agent.
SELFTEST_DATA := $(patsubst tests/guests/%.c,$(BUILD)/guests/%.bin,$(wildcard tests/guests/*.c)) \
	$(addprefix $(BUILD)/guests/,guests.json image.tar)

AGENT_FILES := $(addprefix $(BUILD)/bin/,alcove-oci $(HELPERS)) $(BUILD)/zone-kernel \
	$(BUILD)/template-lesson $(MANUAL)/alcove-oci.1 $(MANUAL)/alcove-agent.8 \
	$(BUILD)/guests/run-guest $(SELFTEST_DATA)
CLI_FILES := $(BUILD)/bin/alcove $(MANUAL)/alcove.1
SDK_FILES := $(wildcard dom0-agent/sdk/alcove/*.py) dom0-agent/sdk/alcove/py.typed
HYPERVISOR_FILES := $(BUILD)/alcove.elf $(BUILD)/alcove-stub.efi $(MANUAL)/alcove-boot.8
ARTEFACTS += $(filter $(MANUAL)/%,$(AGENT_FILES) $(CLI_FILES) $(HYPERVISOR_FILES))

$(MANUAL)/verbs-to-manual: $(call objects,obj,$(PACKAGING)/manual/verbs_to_manual.c \
		$(filter-out %/main.c,$(wildcard dom0-agent/cli/*.c dom0-agent/cli/*/*.c))) $(LIB)
	$(call say,LD)$(CC) $(CFLAGS) $(LDFLAGS) $^ -lcjson -pthread -o $@

$(MANUAL)/alcove.1: $(MANUAL)/verbs-to-manual
	$(call say,GEN)$< >$@

$(MANUAL)/alcove-oci.1: $(BUILD)/bin/alcove-oci $(PACKAGING)/manual/help-to-manual
	$(call say,GEN)$(word 2,$^) $< 1 "run the containers of an engine in zones" >$@

$(MANUAL)/alcove-agent.8: $(BUILD)/bin/alcove-agent $(PACKAGING)/manual/help-to-manual
	$(call say,GEN)$(word 2,$^) $< 8 "keep the zones of a host" >$@

$(MANUAL)/alcove-boot.8: $(PACKAGING)/boot/alcove-boot $(PACKAGING)/manual/help-to-manual
	$(call say,GEN)$(word 2,$^) $< 8 "choose between Alcove and plain Linux" >$@

# $(call install_template,SOURCE,DESTINATION)
install_template = sed 's|@PREFIX@|$(PREFIX)|g; s|@VERSION@|$(ALCOVE_VERSION)|g' $(1) | install -D -m644 /dev/stdin $(2)

HOST_PACKAGES := alcove alcove-cli alcove-dkms alcove-hypervisor
.PHONY: install $(HOST_PACKAGES:%=install-%) install-python3-alcove deb client-debs wheel image
install: $(HOST_PACKAGES:%=install-%)

install-alcove-cli: $(CLI_FILES)
	install -Ds -t "$(DESTDIR)$(PREFIX)/bin" $(BUILD)/bin/alcove
	install -D -m644 -t "$(DESTDIR)$(PREFIX)/share/man/man1" $(MANUAL)/alcove.1
	install -D -m644 $(PACKAGING)/alcove.bash "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/alcove"

# For the package. Without it, pip knows the place.
install-python3-alcove:
	install -D -m644 -t "$(DESTDIR)/usr/lib/python3/dist-packages/alcove" $(SDK_FILES)

wheel:
	@mkdir -p $(BUILD)/wheel && $(PYTHON) dom0-agent/sdk/wheel_backend.py $(BUILD)/wheel

install-alcove: $(AGENT_FILES)
	install -Ds -t "$(DESTDIR)$(PREFIX)/bin" $(BUILD)/bin/alcove-oci
	install -Ds -t "$(DESTDIR)$(PREFIX)/lib/alcove" $(HELPERS:%=$(BUILD)/bin/%)
	install -m644 -t "$(DESTDIR)$(PREFIX)/lib/alcove" $(BUILD)/zone-kernel $(BUILD)/template-lesson
	install -Ds -t "$(DESTDIR)$(PREFIX)/lib/alcove/guests" $(BUILD)/guests/run-guest
	install -m644 -t "$(DESTDIR)$(PREFIX)/lib/alcove/guests" $(SELFTEST_DATA)
	install -D -m644 -t "$(DESTDIR)$(PREFIX)/share/man/man1" $(MANUAL)/alcove-oci.1
	install -D -m644 -t "$(DESTDIR)$(PREFIX)/share/man/man8" $(MANUAL)/alcove-agent.8
	install -D -m644 -t "$(DESTDIR)$(PREFIX)/share/doc/alcove" $(wildcard docs/*)
	$(if $(OCI_EXAMPLES),cp -rT dom0-agent/oci/examples "$(DESTDIR)$(PREFIX)/share/doc/alcove/examples")
	install -d "$(DESTDIR)/etc/alcove"
	$(call install_template,$(PACKAGING)/systemd/alcove-agent.service,"$(DESTDIR)$(UNIT_FOLDER)/alcove-agent.service")

install-alcove-dkms:
	install -D -m644 -t "$(DESTDIR)/usr/src/alcove-$(ALCOVE_VERSION)" $(DRIVER_FILES)
	install -D -m644 -t "$(DESTDIR)/usr/src/alcove-$(ALCOVE_VERSION)/include/alcove" include/alcove/driver.h include/alcove/hypercall.h include/alcove/vcpu_record.h
	$(call install_template,$(PACKAGING)/dkms.conf,"$(DESTDIR)/usr/src/alcove-$(ALCOVE_VERSION)/dkms.conf")

install-alcove-hypervisor: $(HYPERVISOR_FILES)
	install -Ds -m644 -t "$(DESTDIR)/boot" $(BUILD)/alcove.elf
	install -D -t "$(DESTDIR)$(PREFIX)/sbin" $(PACKAGING)/boot/alcove-boot
	install -D -m644 -t "$(DESTDIR)$(PREFIX)/share/man/man8" $(MANUAL)/alcove-boot.8
	install -D -m644 -t "$(DESTDIR)/usr/lib/alcove-boot" $(BUILD)/alcove-stub.efi $(PACKAGING)/boot/secure-boot.sh
	install -t "$(DESTDIR)/usr/lib/alcove-boot" $(PACKAGING)/boot/sign-image
	install -D $(PACKAGING)/boot/initramfs-hook "$(DESTDIR)/etc/initramfs/post-update.d/zz-alcove"
	install -D $(PACKAGING)/boot/grub-entry "$(DESTDIR)/etc/grub.d/42_alcove"
	install -D $(PACKAGING)/boot/headers-hook "$(DESTDIR)/etc/kernel/header_postinst.d/zz-alcove"
	[ -e "$(DESTDIR)/etc/default/alcove" ] || install -D -m644 $(PACKAGING)/boot/defaults "$(DESTDIR)/etc/default/alcove"
	$(call install_template,$(PACKAGING)/systemd/alcove-boot.service,"$(DESTDIR)$(UNIT_FOLDER)/alcove-boot.service")

# So that apt takes the same source, built on a later Debian, for an upgrade.
DEB_VERSION := $(ALCOVE_VERSION)+deb$(DEBIAN_RELEASE)
deb_of = $(BUILD)/deb/$(1)_$(DEB_VERSION)_amd64.deb
DEBS := $(foreach name,$(HOST_PACKAGES),$(call deb_of,$(name)))
SDK_DEB := $(BUILD)/deb/python3-alcove_$(DEB_VERSION)_all.deb
deb: $(DEBS) $(SDK_DEB)
client-debs: $(call deb_of,alcove-cli) $(SDK_DEB)

define build_deb
$(call say,DEB)rm -rf $(BUILD)/deb-tree/$(1) $(@D)/$(1)_*.deb
@+$(MAKE) -s install-$(1) DESTDIR=$(BUILD)/deb-tree/$(1) PREFIX=/usr
@$(PACKAGING)/debian/build-package $(1) $(DEB_VERSION) $(ABI_VERSION) $(BUILD)/deb-tree/$(1) $@
endef

$(call deb_of,alcove): $(AGENT_FILES) $(wildcard docs/*) $(OCI_EXAMPLES)
$(call deb_of,alcove-dkms): $(wildcard dom0-agent/driver/* include/alcove/*)
$(call deb_of,alcove-hypervisor): $(HYPERVISOR_FILES)
$(call deb_of,alcove-cli): $(CLI_FILES)
$(DEBS) $(SDK_DEB): $(shell find $(PACKAGING) -type f -not -path '$(PACKAGING)/image/*')
$(DEBS): $(call deb_of,%):
	$(call build_deb,$*)
$(SDK_DEB): $(SDK_FILES)
	$(call build_deb,python3-alcove)

# Root's authorized_keys in the image.
SSH_KEYS ?= /dev/null
DISK_IMAGE ?= $(BUILD)/alcove.img
image: $(DISK_IMAGE)

$(DISK_IMAGE): $(DEBS) $(shell find $(PACKAGING)/image -type f) $(DISK_IMAGE).keys
	$(call say,IMAGE)touch $@ && $(if $(filter 0,$(shell id -u)),,sudo) \
		$(PACKAGING)/image/build-image $@ $(abspath $@.keys) $(DEBS)
	@[ -s $@.keys ] || echo "Nobody can log in to this image: set SSH_KEYS=FILE."

# Rewritten only when the keys differ, so that other keys make another image.
.PHONY: check-image-keys
$(DISK_IMAGE).keys: check-image-keys
	@mkdir -p $(@D); cmp -s $(SSH_KEYS) $@ || cat $(SSH_KEYS) >$@
