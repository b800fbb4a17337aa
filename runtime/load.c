// SPDX-License-Identifier: GPL-2.0-only
/* The exact answer to "may this domain read here?", for a module whose loads are checked. */
#include "compat.h"
#include "rights.h"

#include <linux/ctype.h>
#include <linux/ioport.h>
#include <linux/mm.h>
#include <linux/overflow.h>

/* From here to the newest frame there are only the module's own calls, and their arguments. */
static unsigned long stack_run(unsigned long start)
{
	unsigned long end = (unsigned long)(rf_frame() + 1), here = current_stack_pointer;

	return end - here <= IRQ_STACK_SIZE && start >= here && start < end ? end - start : 0;
}

static int find_claim(struct rf_claims *claims, u8 mask, void *data)
{
	for (const u32 *claim = claims->at; claim < claims->at + claims->count; claim++)
		if (*claim & mask &&
		    BIT(rf_title_in(*claim)) & (BIT(RF_WAIVED) | BIT(RF_KEEPER) | BIT(RF_OWNER)))
			return -EBUSY;
	return 0;
}

/* All of a module's image can be read, but for what the supervisor has withheld. */
static unsigned long image_run(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	size = min(size, PAGE_SIZE - offset_in_page(start));
	if (rf_is_constant(domain, start) || !rf_rights_try(start, size, find_claim, NULL))
		return size;
	return !rf_rights_try(start, 1, find_claim, NULL);
}

/* Modules that depend on each other can pass each other's objects, so they have no secrets. */
static unsigned long kin_run(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	struct rf_domain *kin;
	unsigned long run;

	guard(rcu)();
	rf_for_each_domain(kin, domain->kin) {
		run = rf_rights_reach(kin, RF_MAY_READ, start, size);
		if (!run && within_module(start, kin->mod))
			run = image_run(kin, start, size);
		if (run)
			return run;
	}
	return 0;
}

static unsigned long own_context_run(struct rf_domain *domain, unsigned long start,
				     unsigned long size)
{
	if (rf_permitted(domain, RF_RANGE_SEEN_TASK, start - (unsigned long)current, size) ||
	    rf_permitted(domain, RF_RANGE_SEEN_PERCPU, start - __my_cpu_offset, size))
		return size;
	return 0;
}

/* Some of the bytes from the start that the domain may read; none only if it may not read the first. */
static unsigned long some_run(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	if (start < rf_shadow_floor)
		return 0;
	return rf_rights_run(domain, start, size) ?: stack_run(start) ?:
	       rf_viewed_run(domain, start) ?: kin_run(domain, start, size) ?:
	       own_context_run(domain, start, size) ?: rf_sealed_run(domain, start) ?:
	       rf_readable_run(domain, rf_frame(), start, size) ?: rf_found_run(domain, start);
}

static void refuse(struct rf_domain *domain, unsigned long start, unsigned long left,
		   unsigned long size)
{
	rf_violation(domain, RF_LOAD, start, left,
		     "read of %lu byte%s from memory that the module may not read", size,
		     size == 1 ? "" : "s");
}

void rf_load_plain(struct rf_domain *domain, unsigned long address, unsigned long size)
{
	for (unsigned long done = 0, run; done < size; done += run) {
		run = some_run(domain, address + done, size - done);
		if (!run)
			return refuse(domain, address + done, size - done, size);
	}
}
EXPORT_SYMBOL(rf_load_plain);

void rf_load_string(struct rf_domain *domain, unsigned long address, unsigned long size,
		    unsigned long count)
{
	rf_load_plain(domain, address, size_mul(size, count));
}
EXPORT_SYMBOL(rf_load_string);

void rf_load_bit(struct rf_domain *domain, unsigned long address, unsigned long size, long bit)
{
	rf_load_plain(domain, rf_bit_address(address, size, bit), size);
}
EXPORT_SYMBOL(rf_load_bit);

/* The offset is checked, not the address, so that it is right on whichever CPU loads. */
void rf_load_percpu(struct rf_domain *domain, unsigned long address, unsigned long size)
{
	if (!rf_permitted(domain, RF_RANGE_SEEN_PERCPU, address, size) &&
	    !rf_permitted(domain, RF_RANGE_PERCPU, address, size))
		refuse(domain, address + __my_cpu_offset, size, size);
}
EXPORT_SYMBOL(rf_load_percpu);

/* The lower half holds nothing of the kernel's, so this passes NULL and user addresses. */
void rf_read(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	if (!rf_in_lower_half(start, size))
		rf_load_plain(domain, start, size);
}
EXPORT_SYMBOL(rf_read);

void rf_load_user_string(struct rf_domain *domain, unsigned long address, unsigned long size,
			 unsigned long count)
{
	rf_read(domain, address, size_mul(size, count));
}
EXPORT_SYMBOL(rf_load_user_string);

/* Up to its terminator, or to the limit. */
void rf_read_text(struct rf_domain *domain, const char *text, unsigned long limit)
{
	if (rf_in_lower_half((unsigned long)text, 1) || IS_ERR(text))
		return;
	for (unsigned long done = 0, run; done < limit; done += run) {
		run = min(some_run(domain, (unsigned long)text + done, 1), limit - done);
		if (!run)
			return rf_violation(domain, RF_LOAD, (unsigned long)text + done, 1,
					    "a string lies in memory that the module may not read");
		if (memchr(text + done, '\0', run))
			return;
	}
}
EXPORT_SYMBOL(rf_read_text);

/* The bytes that the kernel reads for %p and these letters; negative if that is not known. */
static long extension_size(const char *letters, int width)
{
	switch (isalnum(letters[0]) ? letters[0] : 'x') {
	case 'x': case 'K': case 'e': case 'S': case 's': case 'B':
		return 0;
	case 'M': case 'm':
		return 6;
	case 'I': case 'i':
		return letters[1] == '4' ? 4 : letters[1] == '6' ? 16 : -1;
	case 'U':
		return 16;
	case 'a': case 'N':
		return 8;
	case 'R': case 'r':
		return sizeof(struct resource);
	case 'V':
		return sizeof(struct va_format);
	case 'h': case 'E':
		return width ?: 1;
	case 'b':
		return BITS_TO_LONGS(width) * sizeof(long);
	default:
		return -1;
	}
}

/* One conversion of a format, from its % to its letter. The star is the last that it had. */
void rf_read_conversion(struct rf_domain *domain, const char *spec, const char *letter, int star,
			const void *argument)
{
	const char *dot = memchr(spec, '.', letter - spec);
	const char *digits = dot ? dot + 1 : spec + 1 + strspn(spec + 1, "-+ #0");
	long number = *digits == '*' ? star : 0, size;

	while (isdigit(*digits) && number <= S16_MAX)
		number = number * 10 + *digits++ - '0';
	/* The kernel keeps only 16 bits of a precision, and takes none for a missing number. */
	if (*letter == 's')
		rf_read_text(domain, argument, dot && (isdigit(dot[1]) || dot[1] == '*') &&
			     number >= 0 && number <= S16_MAX ? number : ULONG_MAX);
	if (*letter != 'p')
		return;
	size = dot || abs(number) > S16_MAX ? -1 : extension_size(letter + 1, abs(number));
	if (size < 0)
		rf_refuse(domain, "a conversion that reads further than can be checked",
			  (unsigned long)letter);
	else if (!IS_ERR(argument))
		rf_read(domain, (unsigned long)argument, size);
}
