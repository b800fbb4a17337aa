#!/bin/bash
# Builds the modules in the current folder. Arguments: the kernel's headers, its release,
# and a file to create, with the reason in it, if the folder is to be refused.
# The variables in lower case are the ones that a dkms.conf may use.
# shellcheck disable=SC2034,SC2153
kernel_source_dir=$1 kernelver=$2 arch=x86_64
REFUSAL=$3

# Debug information names files relative to the folder, and not to this copy of it.
export KCFLAGS="-g -ffile-prefix-map=$PWD=."
if [ -d .ringfence ]; then
	KCFLAGS+=" -I$PWD/.ringfence"
	export KBUILD_EXTRA_SYMBOLS=$PWD/.ringfence/Module.symvers
fi
MAKEFLAGS=-j$(nproc)
export MAKEFLAGS

if [ ! -f dkms.conf ]; then
	exec make -C "$kernel_source_dir" M="$PWD" modules
fi

refuse() {
	echo "$*" >"$REFUSAL"
	exit 0
}

is_at_most() {
	printf '%s\n' "$1" "$2" | sort -V -C
}

check_exclusions() {
	local option
	[[ $kernelver =~ ${BUILD_EXCLUSIVE_KERNEL:-.} ]] ||
		refuse "its dkms.conf is only for kernels that match \"$BUILD_EXCLUSIVE_KERNEL\""
	is_at_most "${BUILD_EXCLUSIVE_KERNEL_MIN:-0}" "$kernelver" ||
		refuse "its dkms.conf is only for kernels from $BUILD_EXCLUSIVE_KERNEL_MIN on"
	is_at_most "$kernelver" "${BUILD_EXCLUSIVE_KERNEL_MAX:-$kernelver}" ||
		refuse "its dkms.conf is only for kernels up to $BUILD_EXCLUSIVE_KERNEL_MAX"
	[[ $arch =~ ${BUILD_EXCLUSIVE_ARCH:-.} ]] ||
		refuse "its dkms.conf is only for architectures that match \"$BUILD_EXCLUSIVE_ARCH\""
	for option in $BUILD_EXCLUSIVE_CONFIG; do
		if grep -qx "${option#!}=[ym]" "$kernel_source_dir/.config"; then
			[[ $option != !* ]] || refuse "its dkms.conf is only for kernels without ${option#!}"
		else
			[[ $option == !* ]] || refuse "its dkms.conf is only for kernels with $option"
		fi
	done
}

# Recipes look for the running kernel's headers, in the place where they would be installed.
pretend_installed() {
	mkdir "$dkms_tree/.bin"
	cat >"$dkms_tree/.bin/make" <<-EOF
		#!/bin/bash
		set -- "\${@//${installed@Q}/${kernel_source_dir@Q}}"
		exec -a make $(printf %q "$(type -P make)") "\$@"
	EOF
	cat >"$dkms_tree/.bin/uname" <<-EOF
		#!/bin/bash
		[ "\$*" = -r ] || exec $(printf %q "$(type -P uname)") "\$@"
		echo ${kernelver@Q}
	EOF
	chmod +x "$dkms_tree"/.bin/*
	PATH=$dkms_tree/.bin:$PATH
	export KDIR=$kernel_source_dir KERNELDIR=$kernel_source_dir KERNEL_DIR=$kernel_source_dir
}

apply_patches() {
	local index
	for index in "${!PATCH[@]}"; do
		[[ $kernelver =~ ${PATCH_MATCH[index]:-.} ]] || continue
		patch -p1 --batch --forward -i "patches/${PATCH[index]}" ||
			refuse "patches/${PATCH[index]}, which its dkms.conf names, does not apply"
	done
}

# The last recipe that matches the kernel; the first needs no pattern.
run_recipe() {
	local index recipe="make -C ${kernel_source_dir@Q} M=${PWD@Q} modules"
	for index in "${!MAKE[@]}"; do
		if [[ -n ${MAKE[index]} && ($index == 0 || -n ${MAKE_MATCH[index]}) &&
			$kernelver =~ ${MAKE_MATCH[index]:-.} ]]; then
			recipe=${MAKE[index]}
		fi
	done
	(eval "${recipe/#make/make KERNELRELEASE=$kernelver}")
}

run_script() {
	[ -z "$1" ] || (eval "./$1")
}

keep_only_named_modules() {
	local index file
	local -a named=()
	[ -n "${BUILT_MODULE_NAME[*]}" ] || [ -z "${BUILT_MODULE_LOCATION[*]}" ] ||
		BUILT_MODULE_NAME=("$PACKAGE_NAME")
	for index in "${!BUILT_MODULE_NAME[@]}"; do
		file=${BUILT_MODULE_LOCATION[index]:-.}/${BUILT_MODULE_NAME[index]}.ko
		[ -f "./$file" ] ||
			refuse "its build ended well, but did not make ${file#./}, which its dkms.conf names"
		named+=(! -samefile "./$file")
	done
	[ ${#named[@]} = 0 ] || find . -name '*.ko' -type f "${named[@]}" -delete
}

dkms_tree=$(mktemp -d) || exit
trap 'rm -r "$dkms_tree"' EXIT
source_tree=$dkms_tree/.sources installed=/lib/modules/$kernelver/build
kernel_config=$kernel_source_dir/.config
pretend_installed
sed -i '1s/^\xef\xbb\xbf//; s/\r$//' dkms.conf
bash -n dkms.conf || refuse "its dkms.conf is not a shell script"
# shellcheck source=/dev/null
. ./dkms.conf
[[ $PACKAGE_NAME/$PACKAGE_VERSION =~ ^[^./][^/]*/[^./][^/]*$ ]] ||
	refuse "its dkms.conf lacks a plain PACKAGE_NAME or PACKAGE_VERSION"
mkdir -p "$dkms_tree/$PACKAGE_NAME/$PACKAGE_VERSION" "$source_tree"
ln -s "$PWD" "$dkms_tree/$PACKAGE_NAME/$PACKAGE_VERSION/build"
ln -s "$PWD" "$source_tree/$PACKAGE_NAME-$PACKAGE_VERSION"
KCFLAGS+=" -ffile-prefix-map=$dkms_tree/$PACKAGE_NAME/$PACKAGE_VERSION/build=."

check_exclusions
apply_patches
run_script "$PRE_BUILD" && run_recipe && run_script "$POST_BUILD" && keep_only_named_modules
