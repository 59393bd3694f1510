# shellcheck shell=sh disable=SC2034,SC2154 # The caller sets $system, and uses the rest.
# What alcove-boot and GRUB's entry both know of Secure Boot.

# DKMS signs the driver with this key, so enrolling it once serves for both.
mok_signing_key=$system/var/lib/dkms/mok.key
mok_certificate=$system/var/lib/dkms/mok.pub
for file in "$system"/etc/dkms/framework.conf "$system"/etc/dkms/framework.conf.d/*.conf; do
	[ ! -e "$file" ] || eval "$(grep -E '^[[:space:]]*mok_(signing_key|certificate)=' "$file")"
done

has_secure_boot() {
	variable=$system/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c
	# Four bytes of attributes come first.
	[ -e "$variable" ] && [ "$(od -An -tu1 -j4 -N1 "$variable")" -eq 1 ]
}
