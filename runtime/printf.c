// SPDX-License-Identifier: GPL-2.0-only
/*
 * Checks the format of a printf-like import. Some of the kernel's conversions call
 * functions that they find through their argument, which the module could forge.
 */
#include "compat.h"

#define MAX_NESTING 3
#define MAX_PATTERN 128

static bool is_constant(struct rf_domain *domain, const char *fmt)
{
	unsigned long at = (unsigned long)fmt;
	struct rf_domain *owner;

	if (at >= __START_KERNEL_map && at < MODULES_VADDR)
		return true;
	guard(rcu)();
	rf_for_each_domain(owner, domain->kin)
		if (rf_in_constants(owner->mod, at))
			return true;
	return false;
}

/* What a va_list is on x86-64. */
struct argument_list {
	unsigned int used, vectors_used;
	unsigned long rest, registers;
};

/* Every argument is one word. A module can make a list that takes them from anywhere. */
static unsigned long next_argument(struct rf_domain *domain, va_list args)
{
	const struct argument_list *list = (void *)args;

	if (domain->desc->reads)
		rf_load_plain(domain, list->used < 6 * sizeof(long) ? list->registers + list->used :
			      list->rest, sizeof(long));
	return va_arg(args, unsigned long);
}

/* True if one of them is a nested format. The module cannot change a copy. */
static bool check(const char *fmt, va_list args, int depth, bool is_copy)
{
	struct rf_domain *domain = rf_frame_domain(rf_frame());
	const char *at = fmt ? strchr(fmt, '%') : NULL;
	bool nests = false;

	if (at && (!(is_copy || is_constant(domain, fmt)) || depth > MAX_NESTING)) {
		rf_refuse(domain, "a format that could change while it is used", (unsigned long)fmt);
		return false;
	}
	for (; at; at = *at ? strchr(at + 1, '%') : NULL) {
		const struct va_format *argument;
		const char *spec = at;
		int star = 0;

		for (at++; *at && strchr("-+ #0123456789.*hlLzt", *at); at++)
			if (*at == '*')
				star = next_argument(domain, args);
		if (*at == '%')
			continue;
		argument = (void *)next_argument(domain, args);
		if (domain->desc->reads)
			rf_read_conversion(domain, spec, at, star, argument);
		if (*at != 'p')
			continue;
		if (at[1] == 'f' || at[1] == 'O' || at[1] == 'A') {
			rf_refuse(domain, "a conversion that calls through its argument",
				  (unsigned long)at);
		} else if (at[1] == 'V' && argument) {
			va_list inner;

			if (domain->desc->reads) {
				rf_read_text(domain, argument->fmt, ULONG_MAX);
				rf_read(domain, (unsigned long)argument->va, sizeof(inner));
			}
			va_copy(inner, *argument->va);
			check(argument->fmt, inner, depth + 1, false);
			va_end(inner);
			nests = true;
		}
	}
	return nests;
}

unsigned long rf_format_list(const char *fmt, va_list args)
{
	va_list copy;
	bool nests;

	va_copy(copy, args);
	nests = check(fmt, copy, 0, false);
	va_end(copy);
	return nests;
}
EXPORT_SYMBOL(rf_format_list);

/* Modules number things with a pattern that user space gives. A longer one must be constant. */
char *rf_kasprintf(gfp_t flags, const char *fmt, ...)
{
	char pattern[MAX_PATTERN], *text;
	va_list args;

	if (strscpy(pattern, fmt, sizeof(pattern)) >= 0)
		fmt = pattern;
	va_start(args, fmt);
	check(fmt, args, 0, fmt == pattern);
	va_end(args);
	va_start(args, fmt);
	text = kvasprintf(flags, fmt, args);
	va_end(args);
	return text;
}
EXPORT_SYMBOL(rf_kasprintf);

/* A gate passes the import's own arguments, of which the format is this one. */
#define FORMAT_AT(position)                                       \
	unsigned long rf_format_##position(const char *fmt, ...)  \
	{                                                         \
		va_list args;                                     \
		bool nests;                                       \
		va_start(args, fmt);                              \
		for (int skip = (position); skip; skip--)         \
			fmt = va_arg(args, const char *);         \
		nests = check(fmt, args, 0, false);               \
		va_end(args);                                     \
		return nests;                                     \
	}                                                         \
	EXPORT_SYMBOL(rf_format_##position)

FORMAT_AT(0);
FORMAT_AT(1);
FORMAT_AT(2);
FORMAT_AT(3);
FORMAT_AT(4);
FORMAT_AT(5);
FORMAT_AT(6);
FORMAT_AT(7);
FORMAT_AT(8);
FORMAT_AT(9);
