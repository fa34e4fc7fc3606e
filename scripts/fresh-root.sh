# shellcheck shell=sh
# Makes $root, a fresh Debian root of this system's release with the last commit in /srv/checkout,
# and removes it on exit. It needs root, and this system's mirrors. Source it after setup.sh.

provide "debootstrap program debootstrap"
root=$(mktemp -d)
trap 'umount "$root/proc" 2>/dev/null; rm -rf --one-file-system "$root"' EXIT
trap 'exit 130' INT TERM
chmod 755 "$root"

# shellcheck disable=SC1091,SC2016 # the system's own file; apt expands the field
debootstrap --variant=minbase "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$root" \
    "$(apt-get indextargets --format '$(REPO_URI)' | head -n 1)" >/dev/null
mount -t proc proc "$root/proc"
cp -L /etc/hosts /etc/resolv.conf "$root/etc"
cp -r /etc/apt/apt.conf.d "$root/etc/apt"
git clone --quiet . "$root/srv/checkout"

# inside COMMANDS
inside() {
    chroot "$root" env PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive sh -ec "cd /srv; $1"
}
