/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Comes before each of LKDTM's files. Its case UNSET_SMEP needs a function that the kernel does
 * not export, so no module can have it. This makes that case give up at its first line.
 */
#define pr_fmt(fmt) "lkdtm: " fmt

#include <linux/kconfig.h>
#include <linux/compiler_types.h>
#include <asm/special_insns.h>

#define native_read_cr4() 0UL
