/* SPDX-License-Identifier: GPL-2.0-only */
/* What seals and guards share: spans of a module's memory that are taken from it for a time. */
#ifndef RINGFENCE_SEAL_H
#define RINGFENCE_SEAL_H

#include "ringfence.h"

#define RF_SEAL_PARTIES 6

struct rf_seal {
	struct rb_node node;
	struct rf_span span;
	struct rf_class *class;
	/* For a guard: which of the class's it is. */
	const struct rf_guard *guard;
	/* Whose the memory was. */
	u16 parties[RF_SEAL_PARTIES];
	u16 party_count;
};

/* Within a tree no two overlap. A guard may lie in a sealed object. */
extern struct rb_root rf_seals, rf_guards;

unsigned long rf_lock_seals(void);
void rf_unlock_seals(unsigned long flags);
DEFINE_LOCK_GUARD_0(seals, _T->flags = rf_lock_seals(), rf_unlock_seals(_T->flags),
		    unsigned long flags)

/* These need the lock. */
struct rf_seal *rf_first_seal(struct rb_root *tree, unsigned long start, unsigned long size);
struct rf_seal *rf_new_seal(struct rb_root *tree, struct rf_class *class, struct rf_span span);
void rf_end_seal(struct rb_root *tree, struct rf_seal *seal);
bool rf_seal_is_of(const struct rf_seal *seal, const struct rf_domain *domain);
bool rf_can_seal(struct rf_domain *domain, unsigned long address);
void rf_guards_end(unsigned long start, unsigned long size);

#define rf_for_each_seal(seal, tree, from, length)                                            \
	for (seal = rf_first_seal(tree, from, length);                                        \
	     seal && seal->span.start < (from) + (length);                                    \
	     seal = rb_entry_safe(rb_next(&seal->node), struct rf_seal, node))

#endif
