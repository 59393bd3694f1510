/* The bindings are in Linux's Documentation/devicetree/bindings/x86 and virtio/mmio.yaml. */
#include "vmm/boot/device_tree.h"

#include <errno.h>
#include <libfdt.h>
#include <stdio.h>

#include "vmm/layout.h"

#define IOAPIC_PHANDLE 1
#define TRIGGER_RISING_EDGE 3
#define NODE_NAME_BYTES 48

/* Keeps the first failure, so that the builders read as the tree does. */
struct builder {
	void *tree;
	int failure;
};

static void note(struct builder *builder, int result)
{
	if (!builder->failure)
		builder->failure = result;
}

static void add_cell(struct builder *builder, const char *name, uint32_t value)
{
	note(builder, fdt_property_u32(builder->tree, name, value));
}

static void add_pair(struct builder *builder, const char *name, uint32_t first, uint32_t second)
{
	note(builder, fdt_property_u64(builder->tree, name, (uint64_t)first << 32 | second));
}

static void add_string(struct builder *builder, const char *name, const char *value)
{
	note(builder, fdt_property(builder->tree, name, value, (int)strlen(value) + 1));
}

static void add_flag(struct builder *builder, const char *name)
{
	note(builder, fdt_property(builder->tree, name, "", 0));
}

static void begin_unit(struct builder *builder, const char *kind, uint32_t address)
{
	char name[NODE_NAME_BYTES];

	(void)snprintf(name, sizeof(name), "%s@%x", kind, address);
	note(builder, fdt_begin_node(builder->tree, name));
}

static void begin_device(struct builder *builder, const char *kind, const char *compatible,
			 uint32_t address)
{
	begin_unit(builder, kind, address);
	add_string(builder, "compatible", compatible);
	add_pair(builder, "reg", address, LAYOUT_DEVICE_BYTES);
}

static void end_node(struct builder *builder)
{
	note(builder, fdt_end_node(builder->tree));
}

static void add_cpus(struct builder *builder, uint32_t vcpus)
{
	note(builder, fdt_begin_node(builder->tree, "cpus"));
	add_cell(builder, "#address-cells", 1);
	add_cell(builder, "#size-cells", 0);
	for (uint32_t apic_id = 0; apic_id < vcpus; apic_id++) {
		begin_unit(builder, "cpu", apic_id);
		add_string(builder, "device_type", "cpu");
		add_cell(builder, "reg", apic_id);
		end_node(builder);
	}
	end_node(builder);
}

static void add_interrupt_controllers(struct builder *builder)
{
	begin_device(builder, "interrupt-controller", "intel,ce4100-lapic", LAYOUT_LAPIC_BASE);
	add_flag(builder, "intel,virtual-wire-mode");
	end_node(builder);

	begin_device(builder, "interrupt-controller", "intel,ce4100-ioapic", LAYOUT_IOAPIC_BASE);
	add_flag(builder, "interrupt-controller");
	add_cell(builder, "#interrupt-cells", 2);
	add_cell(builder, "phandle", IOAPIC_PHANDLE);
	end_node(builder);
}

static void add_virtio_slots(struct builder *builder, uint32_t plugged_slots)
{
	for (uint32_t slot = 0; slot < SLOT_COUNT; slot++) {
		if (!(plugged_slots & 1U << slot))
			continue;
		begin_device(builder, "virtio", "virtio,mmio",
			     LAYOUT_VIRTIO_BASE + slot * LAYOUT_DEVICE_BYTES);
		add_cell(builder, "interrupt-parent", IOAPIC_PHANDLE);
		add_pair(builder, "interrupts", slot, TRIGGER_RISING_EDGE);
		end_node(builder);
	}
}

int device_tree_build(void *buffer, size_t buffer_bytes, uint32_t vcpus, uint32_t plugged_slots,
		      struct error *error)
{
	struct builder builder = {buffer, fdt_create(buffer, (int)buffer_bytes)};

	note(&builder, fdt_finish_reservemap(buffer));
	note(&builder, fdt_begin_node(buffer, ""));
	add_string(&builder, "compatible", "alcove,zone");
	add_cell(&builder, "#address-cells", 1);
	add_cell(&builder, "#size-cells", 1);
	add_cpus(&builder, vcpus);
	add_interrupt_controllers(&builder);
	add_virtio_slots(&builder, plugged_slots);
	end_node(&builder);
	note(&builder, fdt_finish(buffer));
	if (builder.failure)
		return error_set(error, EINVAL, "cannot build the device tree: %s",
				 fdt_strerror(builder.failure));
	return (int)fdt_totalsize(buffer);
}
