/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Locks nest in this order: the list of domains (a mutex), the tree of sealed
 * objects, an object's bucket, a domain's lists, the rights to a page. All but the
 * first are taken with interrupts off. None but the tree's is held at a
 * violation, and that one only across a hook, which has a frame of its own.
 */
#ifndef RINGFENCE_H
#define RINGFENCE_H

#undef pr_fmt
#define pr_fmt(fmt) "ringfence: " fmt

#include <linux/module.h>
#include <linux/list_bl.h>
#include <linux/rbtree.h>
#include <linux/sched.h>
#include <linux/seq_buf.h>
#include <linux/spinlock.h>

#include "abi.h"
#include "gates.h"
#include "party.h"

/* Classes of one name in different modules are one type. */
#define RF_MAX_TYPES 1024

struct rf_domain {
	struct rf_module *desc;
	struct module *mod;
	unsigned int id;
	/* The party that shared objects are lent to. */
	unsigned int group;
	/* The tags of its own party and its group, in each byte. */
	u64 own_word, group_word;
	/* Sets of domains, itself included: its dependencies; those and its dependants. */
	DECLARE_BITMAP(needs, RF_MAX_DOMAINS);
	DECLARE_BITMAP(kin, RF_MAX_DOMAINS);
	bool stopped;
	/* Its profile denies some of its imports. */
	bool restricted;
	/* The numbers of its classes that have a `claim` hook, or are of the current task. */
	u8 claimed[RF_MAX_CLASSES];
	u16 claimed_count;
	bool claims_contents;
	/* Whether any is a resource of a device. */
	bool has_devices;
	/* Whether the kernel may have pointers into it that no contract keeps track of. */
	bool is_tied;
	struct work_struct drain;
	raw_spinlock_t lock;
	/* Objects with hooks or with vmalloc memory, newest first. */
	struct list_head listed;
	/* Pages, oldest first. */
	struct list_head pages;
	/* Read under RCU. */
	struct list_head ranges, callables;
	/* The principals whose rights it has. */
	DECLARE_BITMAP(stands_for, RF_PRINCIPALS);
	/* By shadow code: the bytes of the granule that it may use. */
	u8 rights[RF_ACCESSES][RF_CODES];
	struct rf_class *class_of[RF_MAX_TYPES];
};

/* Something that a domain holds. */
struct rf_object {
	struct hlist_bl_node link;
	unsigned long address;
	struct rf_class *class;
	/* Memory that was granted with it. */
	unsigned long start, size;
	/* The domains whose caches may name it, by their numbers modulo 64. */
	u64 cached;
	unsigned int count;
	struct list_head list;
};

typedef bool (*rf_match_t)(const struct rf_object *object, void *data);

enum rf_kind { RF_STORE, RF_CALL, RF_CONTRACT, RF_PORT, RF_TRAP, RF_STATE, RF_LOAD };

/* Whose memory an address is. */
struct rf_owner {
	char text[160];
	char type[48];
	unsigned long offset;
};

#include "domain.h"

static inline bool rf_within(unsigned long address, unsigned long size,
			     unsigned long start, unsigned long length)
{
	return address - start < length && size <= length - (address - start);
}

static inline bool rf_may_sleep(void)
{
	return preemptible() && !rcu_preempt_depth();
}

static inline bool rf_in_lower_half(unsigned long address, unsigned long size)
{
	return rf_within(address, size, 0, LONG_MAX);
}

/* A bit offset in a register is signed, as wide as the operand, and reaches beyond it. */
static inline unsigned long rf_bit_address(unsigned long address, unsigned long size, long bit)
{
	return address + (sign_extend64(bit, size * 8 - 1) >> 3 & -size);
}

/* main.c, reclaim.c */
void rf_tidy_soon(void);
void rf_reclaim(void);

static inline bool rf_is_library(const struct rf_domain *domain)
{
	return domain->desc->slot_count > domain->desc->entry_count;
}

/* lookup.c */
int rf_lookup_init(void);
void *rf_find_function(const char *name);

/* store.c */
unsigned long rf_readable_run(struct rf_domain *domain, struct rf_frame *frame,
			      unsigned long start, unsigned long size);
unsigned long rf_writable_run(struct rf_domain *domain, struct rf_frame *frame,
			      unsigned long start, unsigned long size);

/* How many bytes from the start contracts let the domain write, without loans. */
static inline unsigned long rf_owned_run(struct rf_domain *domain, unsigned long start,
					 unsigned long size)
{
	return rf_rights_reach(domain, RF_MAY_KEEP, start, size);
}

/* load.c */
void rf_read_conversion(struct rf_domain *domain, const char *spec, const char *letter, int star,
			const void *argument);

/* view.c */
extern unsigned long rf_view_count;
unsigned long rf_viewed_run(const struct rf_domain *domain, unsigned long start);
unsigned long rf_found_run(const struct rf_domain *domain, unsigned long start);
void rf_views_end(const struct rf_class *class, unsigned long handle);
void rf_views_forget(const struct rf_domain *domain);

/* object.c */
int rf_objects_init(void);
void rf_objects_exit(void);
void rf_objects_fit(void);
int rf_object_add(struct rf_class *class, unsigned long address);
void rf_not_held(struct rf_class *class, unsigned long address);
unsigned long rf_lend_again(struct rf_class *class, unsigned long address, unsigned long result);
bool rf_object_find(unsigned long *cursor, rf_match_t match, void *data);

/* brief.c; gates call the first two in place of rf_give() and rf_take() */
void rf_give_brief(struct rf_class *class, unsigned long address, unsigned long start,
		   unsigned long size);
unsigned long rf_take_brief(struct rf_class *class, unsigned long address);
#define RF_BRIEF_BYTES (sizeof(struct rf_brief) << (32 - RF_BRIEF_SHIFT))
long rf_brief_measure(struct rf_class *class, unsigned long address);
long rf_brief_remove(struct rf_class *class, unsigned long address, struct rf_span *busy);
bool rf_brief_find(rf_match_t match, void *data);
int rf_brief_join(struct rf_class *class);

static inline struct rf_brief *rf_brief_slot(const struct rf_class *class, unsigned long address)
{
	return class->brief + ((u32)address * RF_CACHE_FACTOR >> RF_BRIEF_SHIFT);
}

static inline bool rf_in_slot(const struct rf_class *class, unsigned long address)
{
	/* The slot's range was written first. */
	return class->brief && smp_load_acquire(&rf_brief_slot(class, address)->address) == address;
}

/* class.c */
int rf_classes_join(struct rf_domain *domain);
void rf_classes_leave(struct rf_domain *domain);
bool rf_lend_fields(const struct rf_class *class, unsigned int party, unsigned long address);
void rf_withdraw_fields(const struct rf_class *class, unsigned long address);
void rf_objects_stop(struct rf_domain *domain);
void rf_objects_undo(struct rf_domain *domain);
void rf_objects_forget(struct rf_domain *domain);

/* drain.c */
void rf_drain(struct work_struct *work);
void rf_drain_soon(struct rf_domain *domain);

/* guard.c */
void rf_check_guards(struct rf_class *class, unsigned long object);
void rf_admit(struct rf_class *class, unsigned long object, unsigned int depth);
bool rf_guard_allows(struct rf_domain *domain, unsigned long slot, unsigned long value);
void rf_guards_forget(struct rf_domain *domain);

/* reach.c */
bool rf_has(struct rf_class *class, unsigned long address);
bool rf_reaches(struct rf_class *class, unsigned long address, bool by_rule);
void rf_check_object(struct rf_class *class, unsigned long address, bool is_constant,
		     unsigned int depth);
bool rf_in_own_slab(const struct rf_domain *domain, unsigned long address);
unsigned long rf_claimed_run(const struct rf_domain *domain, unsigned long start);
unsigned long rf_reached_run(struct rf_domain *domain, unsigned long start, unsigned long size);

/* share.c */
int rf_share_imports(struct rf_domain *domain);
void rf_spread_resource(struct rf_class *class, unsigned long address, unsigned long start,
			unsigned long size);

/* locks.c */
void rf_release_locks(struct rf_frame *frame);
void rf_locks_forget(struct rf_domain *domain);

/* seal.c, withhold.c */
#define RF_SEAL_FILTER 16384
/* How many seals and guards touch the pages whose numbers fall on each element. */
extern unsigned int rf_seal_filter[RF_SEAL_FILTER];
bool rf_unseal_idle(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_seals_leave(struct rf_domain *domain);
bool rf_vacate(struct rf_domain *domain, unsigned long start, unsigned long size);
unsigned long rf_belonging_run(struct rf_domain *domain, unsigned long start, unsigned long size);
bool rf_share_belongings(unsigned int party, unsigned long start, unsigned long size);
void rf_unseal_all(unsigned long start, unsigned long size);
bool rf_lasts(struct rf_domain *domain, unsigned long address);
unsigned long rf_sealed_run(const struct rf_domain *domain, unsigned long start);
bool rf_freeze_span(unsigned long start, unsigned long size);

static inline bool rf_may_be_sealed(unsigned long start, unsigned long size)
{
	unsigned long page = start >> PAGE_SHIFT, last = (start + size - 1) >> PAGE_SHIFT;

	if (!size)
		return false;
	while (!READ_ONCE(rf_seal_filter[page % RF_SEAL_FILTER]))
		if (likely(page++ == last))
			return false;
	return true;
}

/* page.c */
unsigned long rf_slab_object(unsigned long address);
void rf_pages_reap(struct rf_domain *domain, unsigned long tries);

/* range.c */
bool rf_range_add(struct rf_domain *domain, unsigned long kind, unsigned long owner,
		  unsigned long start, unsigned long size);
void rf_ranges_forget(struct rf_domain *domain);

/* call.c */
struct rf_slot *rf_stub_slot(const struct rf_domain *domain, unsigned long stub);
struct rf_domain *rf_stub_owner(const unsigned long *set, unsigned long stub,
				struct rf_slot **slot);
void rf_callables_forget(struct rf_domain *domain);

/* frame.c */
void __noreturn rf_unwind(void);
void rf_calls_each_stack(void (*action)(unsigned long stack));
struct rf_domain *rf_caller(void);
void rf_calls_wait(struct rf_domain *domain);
struct rf_frame *rf_frame_around(unsigned long address);
bool rf_called_by_module(const struct rf_frame *frame);

static inline struct rf_frame *rf_frame(void)
{
	return ((struct rf_frame **)current->stack)[RF_CHAIN_WORD];
}

static inline struct rf_domain *rf_frame_domain(const struct rf_frame *frame)
{
	return frame->gate->module->domain;
}

/* violation.c */
extern bool rf_audit;
extern atomic_long_t rf_lost_events;
int rf_log_init(void);
void rf_log_exit(void);
bool rf_log_print(struct seq_buf *out, unsigned int index);
__printf(5, 6) void rf_violation(struct rf_domain *domain, enum rf_kind kind,
				 unsigned long address, unsigned long size, const char *fmt, ...);
void rf_left_behind(struct rf_domain *domain, const char *what, unsigned long address);
void __noreturn rf_out_of_memory(struct rf_domain *domain);

/* owner.c */
void rf_describe(struct rf_domain *domain, unsigned long address, struct rf_owner *owner);

/* printf.c; gates call these, and learn whether the format nests another */
unsigned long rf_format_list(const char *fmt, va_list args);
unsigned long rf_format_0(const char *fmt, ...);
unsigned long rf_format_1(const char *fmt, ...);
unsigned long rf_format_2(const char *fmt, ...);
unsigned long rf_format_3(const char *fmt, ...);
unsigned long rf_format_4(const char *fmt, ...);
unsigned long rf_format_5(const char *fmt, ...);
unsigned long rf_format_6(const char *fmt, ...);
unsigned long rf_format_7(const char *fmt, ...);
unsigned long rf_format_8(const char *fmt, ...);
unsigned long rf_format_9(const char *fmt, ...);

/* fault.c */
extern atomic_long_t rf_failed_allocations;

/* tally.c */
void rf_tallies_print(struct seq_buf *out);
void rf_tally_retire(struct rf_domain *domain);
void rf_tallies_exit(void);

/* proc.c */
enum rf_use { RF_FOR_SHADOW, RF_FOR_OBJECTS, RF_FOR_DOMAINS, RF_FOR_RECORDS, RF_USES };
extern atomic_long_t rf_memory[RF_USES];

/* Counts bytes that the runtime has taken, or if negative given back. */
static inline void rf_account(enum rf_use use, long bytes)
{
	atomic_long_add(bytes, &rf_memory[use]);
}

int rf_proc_init(void);
void rf_proc_exit(void);
void rf_json_string(struct seq_buf *out, const char *key, const char *text);

#endif
