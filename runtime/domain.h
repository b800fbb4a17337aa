/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The list of domains, and their rights. This is all of the runtime that the supervisor's files
 * know, so that they can also be built for the host. It follows the definition of a domain.
 */
#ifndef RINGFENCE_DOMAIN_H
#define RINGFENCE_DOMAIN_H

/* domain.c: written under the mutex, read under RCU */
extern struct rf_domain __rcu *rf_domains[RF_MAX_DOMAINS];
extern unsigned long rf_all_domains[];
/* No domain has had this number, or a higher one. */
extern unsigned int rf_domain_limit;
extern struct mutex rf_domains_mutex;
extern struct notifier_block rf_module_notifier;

static inline struct rf_domain *rf_domain(unsigned int id)
{
	return rcu_dereference_raw(rf_domains[id]);
}

static inline bool rf_is_kin(const struct rf_domain *domain, const struct rf_domain *other)
{
	return test_bit(other->id, domain->kin);
}

static inline bool rf_needs(const struct rf_domain *domain, const struct rf_domain *library)
{
	return test_bit(library->id, domain->needs);
}

struct rf_cursor {
	const unsigned long *set;
	/* What is left of the word that starts at the base. */
	unsigned long left;
	unsigned int base;
};

static __always_inline struct rf_domain *rf_next_domain(struct rf_cursor *cursor)
{
	struct rf_domain *domain;

	do {
		while (!cursor->left) {
			cursor->base += BITS_PER_LONG;
			if (cursor->base >= READ_ONCE(rf_domain_limit))
				return NULL;
			cursor->left = READ_ONCE(cursor->set[cursor->base / BITS_PER_LONG]);
		}
		domain = rf_domain(cursor->base + __ffs(cursor->left));
		cursor->left &= cursor->left - 1;
	} while (!domain);
	return domain;
}

static __always_inline struct rf_cursor rf_first_domain(const unsigned long *set)
{
	return (struct rf_cursor){ .set = set, .left = READ_ONCE(*set) };
}

#define rf_for_each_domain(domain, set) \
	for (struct rf_cursor __at = rf_first_domain(set); ((domain) = rf_next_domain(&__at));)

/* shadow.c */
extern unsigned long rf_shadow_offset, rf_shadow_floor;
int rf_shadow_init(void);
void rf_shadow_exit(void);
bool rf_shadow_back(u8 *shadow, unsigned long size);
void rf_shadow_refill(void);
bool rf_shadow_was_written(const u8 *shadow);
void *rf_shadow_unmap(const u8 *shadow);
void rf_shadow_flush(void *unused);
void rf_shadow_free(void *page);
void rf_shadow_refresh(const u8 *shadow);
void rf_shadow_each(void (*action)(const u8 *shadow, unsigned long address, void *data),
		    void *data);

static inline u8 *rf_shadow(unsigned long address)
{
	return (u8 *)((address >> 3) + rf_shadow_offset);
}

/* codes.c, edit.c, spill.c */
int rf_rights_init(void);
void rf_rights_exit(void);
void rf_rights_tidy(void);
u8 rf_code(unsigned int party, u8 mask);
int rf_spill_init(void);
void rf_spill_exit(void);
unsigned long rf_spill_bytes(void);

/* rights.c */
bool rf_rights_grant(unsigned int party, unsigned long start, unsigned long size);
void rf_rights_withdraw(unsigned int party, unsigned long start, unsigned long size);
bool rf_rights_assign(unsigned int party, unsigned long start, unsigned long size);
void rf_rights_revoke(unsigned long start, unsigned long size);
unsigned long rf_rights_run(const struct rf_domain *domain, unsigned long start,
			    unsigned long size);
unsigned long rf_rights_reach(const struct rf_domain *domain, enum rf_access access,
			      unsigned long start, unsigned long size);

/* tree.c, pass.c */
void rf_tree_join(struct rf_domain *domain);
void rf_tree_leave(struct rf_domain *domain);
unsigned long rf_passed_run(const struct rf_frame *frame, enum rf_access access,
			    unsigned long start, unsigned long size);

#endif
