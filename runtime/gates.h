/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What gates call. docs/contracts.md describes the contract primitives. A function
 * that finds a violation returns only in audit mode.
 */
#ifndef RINGFENCE_GATES_H
#define RINGFENCE_GATES_H

#include "abi.h"

struct async_domain;
struct folio;
struct request;
struct scatterlist;
struct sk_buff;

/* The slow paths of the checks in a module's code. */
void rf_store_plain(struct rf_domain *domain, unsigned long address, unsigned long size);
void rf_store_word(struct rf_domain *domain, unsigned long address, unsigned long size,
		   unsigned long value);
void rf_store_string(struct rf_domain *domain, unsigned long address, unsigned long size,
		     unsigned long count);
void rf_store_user(struct rf_domain *domain, unsigned long address, unsigned long size);
void rf_store_user_string(struct rf_domain *domain, unsigned long address, unsigned long size,
			  unsigned long count);
void rf_store_bit(struct rf_domain *domain, unsigned long address, unsigned long size, long bit);
void rf_store_percpu(struct rf_domain *domain, unsigned long address, unsigned long size);
void rf_load_plain(struct rf_domain *domain, unsigned long address, unsigned long size);
void rf_load_string(struct rf_domain *domain, unsigned long address, unsigned long size,
		    unsigned long count);
void rf_load_user_string(struct rf_domain *domain, unsigned long address, unsigned long size,
			 unsigned long count);
void rf_load_bit(struct rf_domain *domain, unsigned long address, unsigned long size, long bit);
void rf_load_percpu(struct rf_domain *domain, unsigned long address, unsigned long size);
void rf_port(struct rf_domain *domain, unsigned long port, unsigned long size);
void rf_frame_fault(struct rf_domain *domain, u8 *shadow);
void __noreturn rf_trap(struct rf_domain *domain);
void __noreturn rf_overflow(struct rf_domain *domain);
void rf_too_deep(struct rf_domain *domain);

/* Returned in %rax and %rdx: the gate to jump to, and what it expects in %r10. */
struct rf_route {
	unsigned long gate;
	unsigned long cookie;
};

struct rf_route rf_resolve(struct rf_domain *domain, unsigned long target);
void rf_unbound(struct rf_domain *domain);
void rf_unbalanced(struct rf_domain *domain);
void __noreturn rf_abandon(void);
void rf_refuse(struct rf_domain *domain, const char *reason, unsigned long address);
unsigned long rf_fails(gfp_t flags, bool pooled);

/* Contract primitives. */
void rf_write(struct rf_domain *domain, unsigned long start, unsigned long size);
unsigned long rf_writable(struct rf_domain *domain, unsigned long start, unsigned long size);
unsigned long rf_owns(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_grant(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_ungrant(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_show(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_hide(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_revoke(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_share(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_loan(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_borrow(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_borrow_rest(struct rf_domain *domain, unsigned long start);
void rf_borrow_words(struct rf_domain *domain, unsigned long list);
void rf_borrow_locals(struct rf_domain *domain);
unsigned long rf_kin_writable(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_keep_any(struct rf_domain *domain, unsigned long word);
void rf_keep(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_hand(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_hand_stored(struct rf_domain *domain, unsigned long place, unsigned long size);
void rf_spread(struct rf_domain *domain, unsigned long address);
void rf_unloan(struct rf_domain *domain, unsigned long start);

void rf_read(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_read_text(struct rf_domain *domain, const char *text, unsigned long limit);
void rf_see(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_see_text(struct rf_domain *domain, const char *text);
void rf_see_always(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_see_with(struct rf_class *class, unsigned long handle, unsigned long start,
		 unsigned long size);
void rf_unsee(struct rf_domain *domain);

void rf_give(struct rf_class *class, unsigned long address, unsigned long start,
	     unsigned long size);
void rf_hold(struct rf_class *class, unsigned long address);
unsigned long rf_holds(struct rf_class *class, unsigned long address);
unsigned long rf_take(struct rf_class *class, unsigned long address);
unsigned long rf_drop(struct rf_class *class, unsigned long address);
unsigned long rf_nth(struct rf_class *class, unsigned long index);
unsigned long rf_extent(struct rf_class *class, unsigned long address);
void rf_adopt(struct rf_class *class, unsigned long address);
void rf_restore(struct rf_class *class, unsigned long address);
void rf_pass(struct rf_class *class, unsigned long address);
void rf_show_kernel(struct rf_class *class, unsigned long address);
void rf_receive(struct rf_class *class, unsigned long address);
void rf_let_go(struct rf_class *class, unsigned long address);
void rf_present(struct rf_class *class, unsigned long address);
unsigned long rf_finds(struct rf_class *class, unsigned long address);
rf_hook_t rf_stand_in(const struct rf_class *class);

unsigned long rf_inside(struct rf_domain *domain, unsigned long start, unsigned long size);
unsigned long rf_is_constant(struct rf_domain *domain, unsigned long address);
void rf_freeze(struct rf_domain *domain, unsigned long start, unsigned long size);
void rf_callback(struct rf_domain *domain, unsigned long function, const struct rf_role *role);
void rf_table(struct rf_domain *domain, unsigned long table, const struct rf_role *roles,
	      unsigned long count);
void rf_callable(struct rf_domain *domain, unsigned long function,
		 const struct rf_import *import);

void rf_lock(struct rf_domain *domain, rf_release_t release, unsigned long lock,
	     unsigned long extra);
unsigned long rf_unlock(struct rf_domain *domain, rf_release_t release, unsigned long lock);

void rf_keep_locks(struct rf_domain *domain);

void rf_permit(struct rf_domain *domain, unsigned long kind, unsigned long owner,
	       unsigned long start, unsigned long size);
unsigned long rf_permitted(struct rf_domain *domain, unsigned long kind, unsigned long start,
			   unsigned long size);
void rf_withdraw(struct rf_domain *domain, unsigned long owner);

void rf_get_folio(struct folio *folio);
void rf_put_folio(struct folio *folio);
unsigned long rf_page_address(const struct page *page);
struct page *rf_page_of(unsigned long address);
unsigned long rf_on_stack(unsigned long address);
unsigned long rf_allocated(unsigned long address);
struct task_struct *rf_current(void);
struct task_struct *rf_pin_task(struct task_struct *task);
void rf_unpin_task(struct task_struct *task);
unsigned long rf_cpus(void);
unsigned long rf_nodes(void);
unsigned long rf_header_cloned(const struct sk_buff *skb);
void rf_copy(void *to, const void *from, unsigned long size);
void rf_put(void *address, unsigned long value, unsigned long size);
unsigned long rf_stopped(struct rf_domain *domain);
unsigned long rf_anchored(struct rf_domain *domain);
void rf_tie(struct rf_domain *domain);
void rf_await_drain(struct rf_domain *domain);
unsigned long rf_is_running(struct rf_domain *domain, unsigned long function);
unsigned long rf_is_ours(struct rf_domain *domain, unsigned long function);
void rf_end_batch(struct request *first, unsigned long timed);
struct scatterlist *rf_new_chain(unsigned long count);
void rf_free_chain(struct scatterlist *list, unsigned long count);

/* Stands in for async_schedule_node_domain(). */
u64 rf_async_now(void (*function)(void *data, u64 cookie), void *data, int node,
		 struct async_domain *domain);

/* Stand-ins that wait with an entry of the runtime's. */
void rf_prepare_to_wait(struct wait_queue_head *queue, const struct wait_queue_entry *own,
			int state);
bool rf_prepare_to_wait_exclusive(struct wait_queue_head *queue,
				  const struct wait_queue_entry *own, int state);
long rf_prepare_to_wait_event(struct wait_queue_head *queue, const struct wait_queue_entry *own,
			      int state);
void rf_finish_wait(struct wait_queue_head *queue, const struct wait_queue_entry *own);

/* Stand-ins for imports whose writes depend on a format. */
__printf(2, 0) int rf_vsprintf(char *buffer, const char *fmt, va_list args);
__printf(3, 4) int rf_snprintf(char *buffer, size_t size, const char *fmt, ...);
__printf(3, 4) int rf_scnprintf(char *buffer, size_t size, const char *fmt, ...);
__printf(2, 3) char *rf_kasprintf(gfp_t flags, const char *fmt, ...);
__printf(2, 3) int rf_sprintf(char *buffer, const char *fmt, ...);
__scanf(2, 3) int rf_sscanf(const char *text, const char *fmt, ...);

#endif
