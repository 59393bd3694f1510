// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Whether devices are kept from the hypervisor and the zones. dom0's IOMMU does that as long as
 * each device reaches only the buffers that are mapped for it: Linux frees no page while it is
 * mapped, so none of those is a zone's, wherever zones' memory comes from. This file follows the
 * PCI devices as they come and go, keeps sysfs from changing their domains, and judges them on
 * request.
 */
#define pr_fmt(format) "alcove: " format

#include "driver.h"

#include <linux/iommu.h>
#include <linux/kernfs.h>
#include <linux/mm.h>
#include <linux/pci.h>
#include <linux/xarray.h>

#define CLASS_IOMMU 0x0806
#define TYPE_LOCKED 0444
#define TYPE_UNLOCKED 0644

/* An entry says that the device, and so its group, is not yet being removed. */
static DEFINE_MUTEX(devices_lock);
static DEFINE_XARRAY(devices);
#define HAS_RAM_RESERVED XA_MARK_0

/* devices_lock */
static bool has_lost_track;
static bool was_confined = true;

static unsigned long index_of(struct pci_dev *device)
{
	return (unsigned long)pci_domain_nr(device->bus) << 16 | pci_dev_id(device);
}

/*
 * Linux tells nobody when a group's type is changed, and has no lock for it that leaves the
 * group's drivers working. But sysfs refuses even root a file that nobody may write.
 */
static int set_type_mode(struct pci_dev *device, umode_t mode)
{
	static const struct attribute type = {.name = "type"};
	struct kernfs_node *link = kernfs_find_and_get(device->dev.kobj.sd, "iommu_group");

	if (!link)
		return 0;

	int error = sysfs_chmod_file(link->symlink.target_kn->priv, &type, mode);

	kernfs_put(link);
	return error;
}

/* What the firmware asks for stays mapped for good. It should be none of Linux's RAM. */
static bool has_ram_reserved(struct pci_dev *device)
{
	struct iommu_resv_region *region;
	LIST_HEAD(regions);
	bool has_ram = false;

	if (!device_iommu_mapped(&device->dev))
		return false;
	iommu_get_resv_regions(&device->dev, &regions);
	list_for_each_entry(region, &regions, list) {
		if (region->type != IOMMU_RESV_DIRECT &&
		    region->type != IOMMU_RESV_DIRECT_RELAXABLE)
			continue;
		has_ram |= region->start + region->length > ALCOVE_ISA_DMA_END &&
			   region_intersects(region->start, region->length, IORESOURCE_SYSTEM_RAM,
					     IORES_DESC_NONE) != REGION_DISJOINT;
	}
	iommu_put_resv_regions(&device->dev, &regions);
	return has_ram;
}

static void add(struct pci_dev *device)
{
	guard(mutex)(&devices_lock);
	if (xa_is_err(xa_store(&devices, index_of(device), device, GFP_KERNEL)) ||
	    set_type_mode(device, TYPE_LOCKED)) {
		pr_warn("cannot watch the DMA of %s\n", pci_name(device));
		has_lost_track = true;
	}
	if (has_ram_reserved(device))
		xa_set_mark(&devices, index_of(device), HAS_RAM_RESERVED);
}

/* Called with the group's lock, without which the domain could be freed. */
static int read_domain_type(struct device *member, void *type)
{
	const struct iommu_domain *domain = iommu_get_domain_for_dev(member);

	*(unsigned int *)type = domain ? domain->type : IOMMU_DOMAIN_IDENTITY;
	return 1;
}

/* NULL if the device is confined. */
static const char *find_flaw(struct pci_dev *device)
{
	unsigned int class = device->class >> 8, type = IOMMU_DOMAIN_IDENTITY;
	struct iommu_group *group = iommu_group_get(&device->dev);

	/* AMD's tables leave out the IOMMU itself, and often the host bridge. */
	if (!group)
		return class == CLASS_IOMMU || class == PCI_CLASS_BRIDGE_HOST
			       ? NULL
			       : "no IOMMU translates for it";
	iommu_group_for_each_dev(group, &type, read_domain_type);
	iommu_group_put(group);
	if (type == IOMMU_DOMAIN_DMA_FQ)
		return "its translations are flushed lazily";
	/* The last two are VFIO's, which pins what it maps. */
	if (type != IOMMU_DOMAIN_DMA && type != IOMMU_DOMAIN_BLOCKED &&
	    type != IOMMU_DOMAIN_UNMANAGED)
		return "the IOMMU passes it through";
	if (device->ats_enabled)
		return "it translates its own addresses (ATS)";
	if (xa_get_mark(&devices, index_of(device), HAS_RAM_RESERVED))
		return "the firmware reserves ordinary RAM for it";
	return NULL;
}

bool alcove_dma_is_confined(void)
{
	struct pci_dev *device;
	unsigned long index;

	guard(mutex)(&devices_lock);
	xa_for_each(&devices, index, device) {
		const char *flaw = find_flaw(device);

		if (!flaw)
			continue;
		if (was_confined)
			pr_warn("%s can reach zones' memory: %s\n", pci_name(device), flaw);
		was_confined = false;
		return false;
	}
	was_confined = true;
	return !has_lost_track && !xa_empty(&devices);
}

static int follow_bus(struct notifier_block *block, unsigned long event, void *data)
{
	struct pci_dev *device = to_pci_dev(data);

	if (event == BUS_NOTIFY_ADD_DEVICE) {
		add(device);
		alcove_dma_is_confined();
	} else if (event == BUS_NOTIFY_DEL_DEVICE) {
		guard(mutex)(&devices_lock);
		xa_erase(&devices, index_of(device));
	}
	return NOTIFY_DONE;
}

/* After the IOMMU's own, which gives a new device its group. */
static struct notifier_block bus_notifier = {.notifier_call = follow_bus, .priority = INT_MIN};

int alcove_dma_watch(void)
{
	struct pci_dev *device = NULL;
	int error = bus_register_notifier(&pci_bus_type, &bus_notifier);

	if (error)
		return error;
	pci_lock_rescan_remove();
	for_each_pci_dev(device)
		add(device);
	pci_unlock_rescan_remove();
	alcove_dma_is_confined();
	return 0;
}

void alcove_dma_unwatch(void)
{
	struct pci_dev *device;
	unsigned long index;

	scoped_guard(mutex, &devices_lock)
	{
		xa_for_each(&devices, index, device)
			set_type_mode(device, TYPE_UNLOCKED);
	}
	bus_unregister_notifier(&pci_bus_type, &bus_notifier);
	xa_destroy(&devices);
}
