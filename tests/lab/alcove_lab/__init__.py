"""The lab: an emulated host that boots GRUB, the hypervisor and dom0. See docs/lab.md."""
