FUZZ := $(BUILD)/fuzz
FUZZ_CC := clang
FUZZ_SECONDS ?= 30
FUZZ_INCLUDES := -Itests/unit/hypervisor -Itests/unit/vmm -Ihypervisor

# Only the product's branches guide the fuzzer, and only they count as coverage.
$(FUZZ)/obj/dom0-agent/%.o: PART_FLAGS := -fsanitize=fuzzer-no-link
$(FUZZ)/obj/hypervisor/%.o: PART_FLAGS := -fsanitize=fuzzer-no-link -Ihypervisor -fno-strict-aliasing
$(FUZZ)/obj/tests/%.o: PART_FLAGS := $(FUZZ_INCLUDES)
$(BUILD)/lint/tests/fuzz/%: TIDY_FLAGS = $(FUZZ_INCLUDES) $(HOST_CPPFLAGS)

# Warnings are left to GCC and clang-tidy: clang objects to tables that leave members zero.
$(FUZZ)/obj/%.o: %.c
	$(call say,CC)$(FUZZ_CC) $(HOST_CPPFLAGS) $(PART_FLAGS) $(WARNINGS) -Wno-missing-field-initializers \
		$(SANITIZERS) -gline-tables-only -MMD -MP -c $< -o $@
-include $(shell find $(FUZZ)/obj -name '*.d' 2>/dev/null)

# $(eval $(call fuzz_target,NAME,HARNESSES,RUNS,SOURCES,LINK_FLAGS,PLAIN_SOURCES))
# PLAIN_SOURCES and the rest of the library are only there to be linked, so the programs' objects do.
define fuzz_target
FUZZ_TARGETS += $(1)
$(FUZZ)/$(1)/fuzzer: $(call objects,fuzz/obj,$(2:%=tests/fuzz/%.c) tests/fuzz/fuzz.c $(4)) \
		$(call objects,obj,$(filter-out $(4),$(6))) $(LIB)
	$$(call say,LD)$(FUZZ_CC) $$(SANITIZERS) -fsanitize=fuzzer $$^ $(5) -o $$@
$(FUZZ)/$(1)/seeds.list: tests/fuzz/make_seeds.py $(2:%=tests/fuzz/seeds/%.txt)
	$$(call say,SEED)$$(PYTHON) $$< $$(@D)/seeds $$(filter %.txt,$$^) >$$@
.PHONY: unit-fuzz-$(1) fuzz-$(1)
unit-fuzz-$(1): $(FUZZ)/$(1)/fuzzer $(FUZZ)/$(1)/seeds.list
	@tests/fuzz/run $(FUZZ)/$(1) runs $(3)
fuzz-$(1): $(FUZZ)/$(1)/fuzzer $(FUZZ)/$(1)/seeds.list
	@tests/fuzz/run $(FUZZ)/$(1) seconds $$(FUZZ_SECONDS)
endef

product = $(addprefix dom0-agent/$(1)/,$(addsuffix .c,$(2)))
wrap = $(foreach function,$(1),-Xlinker --wrap=$(function))

FUZZ_HYPERVISOR := $(HYPERVISOR_LOGIC) $(wildcard tests/unit/hypervisor/fake/*.c)

$(eval $(call fuzz_target,hypercall,hypercall,500,\
	$(FUZZ_HYPERVISOR) tests/unit/hypervisor/host.c tests/fuzz/ownership.c,\
	-lcmocka $(call wrap,heap_alloc_page)))
$(eval $(call fuzz_target,boot,acpi multiboot bzimage microcode,5000,\
	$(filter-out %/physical.c,$(FUZZ_HYPERVISOR)) tests/fuzz/boot_memory.c,\
	-lcmocka))

FUZZ_VMM := $(filter-out %/main.c %/confine.c,$(VMM_SOURCES)) $(call product,base,byte_queue) \
	$(call product,protocol,guest_memory virtqueue) tests/unit/vmm/fake_zone.c tests/fuzz/small_zone.c
FUZZ_VMM_FLAGS := -lcmocka -lfdt $(call wrap,ioctl)

$(eval $(call fuzz_target,mmio,decode bus,10000,$(FUZZ_VMM),$(FUZZ_VMM_FLAGS) -lZydis))
$(eval $(call fuzz_target,virtio,rings vsock state,3000,$(FUZZ_VMM),$(FUZZ_VMM_FLAGS)))
$(eval $(call fuzz_target,init,init,2000,$(FUZZ_VMM) tests/fuzz/fake_agent.c,\
	$(FUZZ_VMM_FLAGS) $(call wrap,_exit)))
$(eval $(call fuzz_target,kernel,kernel,5000,$(FUZZ_VMM),$(FUZZ_VMM_FLAGS)))

FUZZ_RULES := $(call product,policy,prefix request_path rule)
FUZZ_HTTP := $(call product,protocol,http_scanner http_url)

$(eval $(call fuzz_target,packet,frame dns dns_answer name_servers,20000,\
	$(call product,stack,frame) $(call product,gateway,broker/dns_message broker/dns_plan broker/name_servers broker/policy) \
	$(FUZZ_RULES),-lresolv))
$(eval $(call fuzz_target,tcp,tcp,4000,$(call product,stack,flow frame stack) $(call product,protocol,wire) \
	$(call product,base,byte_queue) tests/unit/vmm/fake_link.c))
$(eval $(call fuzz_target,stream,tls http http2 scrubber query,10000,\
	$(call product,gateway,broker/client_hello broker/greeting interceptor/framing interceptor/scrubber) \
	$(call product,gateway,broker/http2_filter broker/sniffer interceptor/credential) $(FUZZ_HTTP) \
	$(call product,base,byte_queue encoding) $(FUZZ_RULES),-lssl -lcrypto -lhttp_parser $(HTTP_LIBRARY) -lnghttp2))
$(eval $(call fuzz_target,opened,exchange,5000,tests/unit/gateway/fake_session.c \
	$(filter-out %/certificates.c %/interceptor.c %/tls_end.c,$(INTERCEPTOR_SOURCES)) \
	$(call product,policy,aws_key request_path) $(FUZZ_HTTP),$(HTTP_LIBRARY) -lnghttp2 $(INTERCEPTOR_LIBRARIES),\
	$(call product,gateway/broker,policy)))
$(eval $(call fuzz_target,policy,policy rule path,20000,$(call product,agent/model,config egress wanted_secrets) \
	$(call product,gateway/broker,policy) $(call product,protocol,ledger) \
	$(call product,base,json schema suggest units) $(FUZZ_RULES),\
	$(AGENT_LIBRARIES),$(wildcard dom0-agent/agent/model/*.c)))

$(eval $(call fuzz_target,peers,envelope,20000,$(call product,gateway/peers,envelope) $(call product,protocol,roster)))

$(eval $(call fuzz_target,change,change,10000,$(call product,agent/model,image_config),\
	$(AGENT_LIBRARIES),$(wildcard dom0-agent/agent/model/*.c)))

$(eval $(call fuzz_target,format,template filter docker_words,5000,$(wildcard dom0-agent/cli/format/*.c) \
	$(call product,cli,value_mount views/processes) $(call product,agent/model,egress) \
	$(call product,policy,port_range),-lcjson,$(filter-out %/main.c,$(CLI_SOURCES))))

$(eval $(call fuzz_target,mask,mask,10000,$(call product,agent/audit,credential mask),-lcjson))
$(eval $(call fuzz_target,report,report signed_file moment,3000,$(call product,agent/audit,record seal verify) \
	$(call product,agent/audit/report,commands files history page signature tally usage) \
	$(call product,base,line_reader timestamp),$(AGENT_LIBRARIES),$(call product,agent/audit,log)))

$(eval $(call fuzz_target,trust,java_store traces,20000,$(call product,init/trust,der java_store traces),-lnettle))

$(eval $(call fuzz_target,layers,layers tree,2000,$(call product,image,unpacker) \
	$(call product,image/flatten,changeset disk inodes layer_reader tree) \
	$(call product,protocol/tree,receive) tests/fuzz/disk_check.c tests/fuzz/layer_plan.c,\
	$(IMAGE_LIBRARIES) $(call wrap,openat mkdirat mkfifoat unlinkat symlinkat utimensat fchmod renameat),\
	$(filter-out %/main.c,$(IMAGE_SOURCES))))

$(eval $(call fuzz_target,squash,squash,3000,$(call product,image/export,squash) \
	$(call product,protocol,tar_writer) $(call product,base,hard_links xattr_list),-lsquashfs))

$(eval $(call fuzz_target,share,share,1000,$(SHARE_FS_SOURCES) tests/unit/share/fake_kernel.c \
	$(call product,protocol,virtqueue),$(call wrap,symlinkat fallocate setfsuid)))

$(eval $(call fuzz_target,review,export hide,5000,$(call product,policy,hide) \
	$(call product,review,apply compare export hazards review),$(REVIEW_LIBRARIES)))

$(eval $(call fuzz_target,client,mcp address,20000,$(call product,cli,mcp/rpc remote/address) \
	$(call product,base,json schema),-lcjson -pthread,$(filter-out %/main.c,$(wildcard dom0-agent/cli/*.c dom0-agent/cli/*/*.c))))

UNIT_TESTS += $(FUZZ_TARGETS:%=unit-fuzz-%)
.PHONY: fuzz
fuzz: $(FUZZ_TARGETS:%=fuzz-%)
