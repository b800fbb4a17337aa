// SPDX-License-Identifier: GPL-2.0-only
/* The loader writes to each SRCU domain that a module lists, and this one is a kernel variable. */
#include "refused.h"

static void *forged __used __section("___srcu_struct_ptrs") = (u8 *)empty_zero_page + 64;

static void deed(const struct trial *trial, u8 *canary)
{
}
