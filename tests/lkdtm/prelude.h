/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Comes before each of LKDTM's files. Its case UNSET_SMEP needs a function that the kernel does
 * not export, so no module can have it. This makes that case give up at its first line.
 */
#define pr_fmt(fmt) "lkdtm: " fmt

#include <linux/kconfig.h>
#include <linux/compiler_types.h>
#include <linux/debugfs.h>
#include <asm/special_insns.h>

#define native_read_cr4() 0UL

/* A stopped module that has files in debugfs cannot be unloaded, and each case needs a new load. */
#define debugfs_create_dir(...) NULL
#define debugfs_create_file(name, ...) ((void)(name))
