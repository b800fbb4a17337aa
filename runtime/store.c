// SPDX-License-Identifier: GPL-2.0-only
/* The exact answer to "may this domain write here?", and the primitives that change it. */
#include "compat.h"
#include "seal.h"

#include <linux/overflow.h>

/* Past this, the general search is the faster. */
#define SHORT 768

static unsigned long loaned_run(struct rf_frame *frame, unsigned long start, unsigned long size)
{
	for (int i = 0; i < frame->loan_count; i++) {
		const struct rf_loan *loan = &frame->loans[i];
		unsigned long run;

		if (!rf_within(start, 1, loan->start, loan->size))
			continue;
		run = min(size, loan->start + loan->size - start);
		if (loan->delegated)
			run = rf_writable_run(rf_frame_domain(frame->outer), frame->outer, start,
					      run);
		if (run)
			return run;
	}
	return 0;
}

/* How many bytes from the start the domain may write, with the loans of a frame, if any. */
unsigned long rf_writable_run(struct rf_domain *domain, struct rf_frame *frame,
			      unsigned long start, unsigned long size)
{
	unsigned long done = 0, run;

	do {
		unsigned long at = start + done, left = size - done;

		run = rf_rights_run(domain, at, left);
		if (!run && frame)
			run = loaned_run(frame, at, left) ?:
			      rf_passed_run(frame, RF_MAY_WRITE, at, left) ?:
			      rf_reached_run(domain, at, left);
		if (!run)
			run = rf_rights_reach(domain, RF_MAY_WRITE, at, left);
		if (!run && rf_unseal_idle(domain, at, 1))
			run = rf_rights_reach(domain, RF_MAY_WRITE, at, left);
		done += run;
	} while (run && done < size);
	return done;
}

/* How many bytes from the start the domain may read, by right or by the loans of a frame. */
unsigned long rf_readable_run(struct rf_domain *domain, struct rf_frame *frame,
			      unsigned long start, unsigned long size)
{
	unsigned long done = 0, run;

	do {
		unsigned long at = start + done, left = size - done;

		run = rf_rights_reach(domain, RF_MAY_READ, at, left);
		if (!run && frame)
			run = loaned_run(frame, at, left) ?:
			      rf_passed_run(frame, RF_MAY_READ, at, left);
		done += run;
	} while (run && done < size);
	return done;
}

/* Of a file system's stores that the shadow does not allow, most are to its blocks. */
static __always_inline bool is_claimed(const struct rf_domain *domain, unsigned long start,
				       unsigned long size)
{
	return domain->claims_contents && rf_claimed_run(domain, start) >= size;
}

static noinline void check_exactly(struct rf_domain *domain, enum rf_kind kind,
				   unsigned long start, unsigned long size)
{
	unsigned long run;

	if (is_claimed(domain, start, size))
		return;
	run = rf_rights_run(domain, start, size);
	if (run < size)
		run += rf_writable_run(domain, rf_frame(), start + run, size - run);
	if (run < size)
		rf_violation(domain, kind, start + run, size - run,
			     "write of %lu byte%s to memory that the module may not write", size,
			     size == 1 ? "" : "s");
}

/* Whether every granule of a short range is wholly the domain's, or wholly its group's. */
static __always_inline bool is_plain(const struct rf_domain *domain, unsigned long start,
				     unsigned long size)
{
	const u64 *at = (const u64 *)rf_shadow(start);
	long bits = ((start % 8 + size - 1) | 7) + 1;
	u64 word = domain->own_word, other;

	if (unlikely(start < rf_shadow_floor || size - 1 >= SHORT))
		return false;
	other = get_unaligned(at) ^ word;
	if (unlikely((u8)other)) {
		word = domain->group_word;
		other = get_unaligned(at) ^ word;
	}
	for (; bits > 64; bits -= 64) {
		if (other)
			return false;
		other = get_unaligned(++at) ^ word;
	}
	return !(other << (64 - bits));
}

static __always_inline void check(struct rf_domain *domain, enum rf_kind kind,
				  unsigned long start, unsigned long size)
{
	if (unlikely(!is_plain(domain, start, size)))
		check_exactly(domain, kind, start, size);
}

void rf_store_plain(struct rf_domain *domain, unsigned long address, unsigned long size)
{
	check(domain, RF_STORE, address, size);
}
EXPORT_SYMBOL(rf_store_plain);

void rf_store_word(struct rf_domain *domain, unsigned long address, unsigned long size,
		   unsigned long value)
{
	if (!is_plain(domain, address, size) && !is_claimed(domain, address, size) &&
	    rf_writable_run(domain, rf_frame(), address, size) < size &&
	    !rf_guard_allows(domain, address, value))
		check_exactly(domain, RF_STORE, address, size);
}
EXPORT_SYMBOL(rf_store_word);

void rf_store_string(struct rf_domain *domain, unsigned long address, unsigned long size,
		     unsigned long count)
{
	check(domain, RF_STORE, address, size_mul(size, count));
}
EXPORT_SYMBOL(rf_store_string);

/* The instruction has a fix-up for whatever is wrong with an address in the lower half. */
void rf_store_user_string(struct rf_domain *domain, unsigned long address, unsigned long size,
			  unsigned long count)
{
	if (!rf_in_lower_half(address, size_mul(size, count)))
		rf_store_string(domain, address, size, count);
}
EXPORT_SYMBOL(rf_store_user_string);

void rf_store_user(struct rf_domain *domain, unsigned long address, unsigned long size)
{
	rf_store_user_string(domain, address, size, 1);
}
EXPORT_SYMBOL(rf_store_user);

void rf_store_bit(struct rf_domain *domain, unsigned long address, unsigned long size, long bit)
{
	check(domain, RF_STORE, rf_bit_address(address, size, bit), size);
}
EXPORT_SYMBOL(rf_store_bit);

/* The offset is checked, not the address, so that it is right on whichever CPU stores. */
void rf_store_percpu(struct rf_domain *domain, unsigned long address, unsigned long size)
{
	/* The rewriter leaves this store alone wherever it can tell: the gates check the count. */
	if (address == (__force unsigned long)&rf_preempt_count && size == sizeof(int))
		return;
	if (!rf_permitted(domain, RF_RANGE_PERCPU, address, size))
		rf_violation(domain, RF_STORE, address + __my_cpu_offset, size,
			     "write to a per-CPU variable that is not the module's");
}
EXPORT_SYMBOL(rf_store_percpu);

void rf_frame_fault(struct rf_domain *domain, u8 *shadow)
{
	/* A function's frame is smaller than a page. */
	if (!rf_shadow_back(shadow, PAGE_SIZE / 8))
		rf_out_of_memory(domain);
}
EXPORT_SYMBOL(rf_frame_fault);

void rf_write(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	check(domain, RF_CONTRACT, start, size);
}
EXPORT_SYMBOL(rf_write);

unsigned long rf_writable(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	return !size || rf_writable_run(domain, rf_frame(), start, size) == size;
}
EXPORT_SYMBOL(rf_writable);

unsigned long rf_owns(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	if (rf_owned_run(domain, start, size) == size)
		return true;
	/* If it is being sealed, it will be held by the time this returns. */
	rf_unlock_seals(rf_lock_seals());
	return false;
}
EXPORT_SYMBOL(rf_owns);

void rf_grant(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	if (!rf_rights_grant(rf_own_party(domain), start, size))
		rf_out_of_memory(domain);
}
EXPORT_SYMBOL(rf_grant);

static void unseal_or_refuse(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	if (rf_may_be_sealed(start, size) && !rf_vacate(domain, start, size))
		rf_violation(domain, RF_CONTRACT, start, size,
			     "the memory holds an object that the kernel is still using");
}

void rf_ungrant(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	unseal_or_refuse(domain, start, size);
	rf_rights_withdraw(rf_own_party(domain), start, size);
}
EXPORT_SYMBOL(rf_ungrant);

void rf_show(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	if (!rf_rights_grant(rf_party(RF_SHOWN, rf_own_party(domain)), start, size))
		rf_out_of_memory(domain);
}
EXPORT_SYMBOL(rf_show);

void rf_hide(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	rf_rights_withdraw(rf_party(RF_SHOWN, rf_own_party(domain)), start, size);
}
EXPORT_SYMBOL(rf_hide);

void rf_revoke(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	unseal_or_refuse(domain, start, size);
	rf_rights_revoke(start, size);
}
EXPORT_SYMBOL(rf_revoke);
