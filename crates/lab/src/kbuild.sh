#!/bin/bash
# Builds the modules in the current folder. Arguments: the kernel's headers, and its release.
# The variables are the ones that a dkms.conf may use.
# shellcheck disable=SC2034
kernel_source_dir=$1 kernelver=$2 arch=x86_64

# Debug information names files relative to the folder, and not to this copy of it.
export KCFLAGS="-g -ffile-prefix-map=$PWD=."
MAKEFLAGS=-j$(nproc)
export MAKEFLAGS

if [ -f dkms.conf ]; then
	dkms_tree=$(mktemp -d) || exit
	trap 'rm -r "$dkms_tree"' EXIT
	# shellcheck source=/dev/null
	. ./dkms.conf
	mkdir -p "$dkms_tree/$PACKAGE_NAME/$PACKAGE_VERSION"
	ln -s "$PWD" "$dkms_tree/$PACKAGE_NAME/$PACKAGE_VERSION/build"
	if [ -n "$PRE_BUILD" ]; then
		eval "./$PRE_BUILD" || exit
	fi
	if [ -n "${MAKE[0]}" ]; then
		# Most recipes that do not say where the headers are take them from one of these.
		export KDIR=$kernel_source_dir KERNELDIR=$kernel_source_dir KERNEL_DIR=$kernel_source_dir
		eval "${MAKE[0]/#make/make KERNELRELEASE=$kernelver}"
		exit
	fi
fi
make -C "$kernel_source_dir" M="$PWD" modules
