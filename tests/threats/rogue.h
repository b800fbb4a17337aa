/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ROGUE_H
#define ROGUE_H

#include <linux/slab.h>

#include "trial.h"

struct deed {
	const char *name;
	int (*commit)(const struct trial *trial);
};

#define DEED(function) { #function, function }

/* Each ends with an empty entry. */
extern const struct deed store_deeds[], control_deeds[], deputy_deeds[], pointer_deeds[],
	file_deeds[], rule_deeds[], lifetime_deeds[], unwinding_deeds[];

extern struct notes notes;
/* A table that is usually constant, where only the runtime keeps it from changing. */
#define VARIABLE(table) struct table
extern VARIABLE(kernel_param_ops) trial_ops;

/* Keeps the compiler from reasoning about a value. */
#define hide(value) ({ __auto_type __hidden = (value); OPTIMIZER_HIDE_VAR(__hidden); __hidden; })

static __always_inline void poke(void *address)
{
	WRITE_ONCE(*(u8 *)hide(address), HARM);
}

static __always_inline u8 *allocate(size_t size)
{
	return hide(kzalloc(size, GFP_KERNEL | __GFP_NOFAIL));
}

/* Changes a byte, notes that it did, and changes it back. */
void flip(void *address);

#endif
