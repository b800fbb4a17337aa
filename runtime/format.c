// SPDX-License-Identifier: GPL-2.0-only
/* Stand-ins for the imports whose writes depend on a format string. */
#include "ringfence.h"

#include <linux/ctype.h>
#include <linux/slab.h>

/* Callers often claim more room than they have, so only what is to be written is checked. */
static __printf(3, 0) int print(char *buffer, size_t size, const char *fmt, va_list args)
{
	va_list copy;
	int length;

	va_copy(copy, args);
	length = vsnprintf(NULL, 0, fmt, copy);
	va_end(copy);
	/* The arguments may have grown since they were measured. */
	size = min(size, length + 1UL);
	rf_write(rf_frame_domain(rf_frame()), (unsigned long)buffer, size);
	vsnprintf(buffer, size, fmt, args);
	return length;
}

int rf_vsprintf(char *buffer, const char *fmt, va_list args)
{
	return print(buffer, INT_MAX, fmt, args);
}
EXPORT_SYMBOL(rf_vsprintf);

int rf_snprintf(char *buffer, size_t size, const char *fmt, ...)
{
	va_list args;
	int length;

	va_start(args, fmt);
	length = print(buffer, size, fmt, args);
	va_end(args);
	return length;
}
EXPORT_SYMBOL(rf_snprintf);

int rf_scnprintf(char *buffer, size_t size, const char *fmt, ...)
{
	va_list args;
	int length;

	va_start(args, fmt);
	length = print(buffer, size, fmt, args);
	va_end(args);
	return size ? min_t(size_t, length, size - 1) : 0;
}
EXPORT_SYMBOL(rf_scnprintf);

int rf_sprintf(char *buffer, const char *fmt, ...)
{
	va_list args;
	int length;

	va_start(args, fmt);
	length = rf_vsprintf(buffer, fmt, args);
	va_end(args);
	return length;
}
EXPORT_SYMBOL(rf_sprintf);

static size_t longest_word(const char *text)
{
	size_t longest = 0;

	for (size_t length = 0; *text; text++) {
		length = isspace(*text) ? 0 : length + 1;
		longest = max(longest, length);
	}
	return longest;
}

/* The most that the conversion after a '%' can write, or zero. Moves *fmt past it. */
static size_t conversion_size(const char **fmt, const char *text)
{
	const char *at = *fmt;
	size_t size = sizeof(int);
	/* The kernel keeps only 16 bits of it. */
	u16 width = 0;

	if (*at == '*') {
		while (*at && !isspace(*at) && *at != '%')
			at++;
		*fmt = at;
		return 0;
	}
	for (; isdigit(*at); at++)
		width = width * 10 + *at - '0';
	if (*at == 'h')
		size = at[1] == 'h' ? sizeof(char) : sizeof(short);
	else if (*at == 'l' || *at == 'L' || *at == 'z')
		size = sizeof(long);
	at += strspn(at, "hlLz");
	*fmt = *at ? at + 1 : at;

	switch (*at) {
	case '%':
	case '\0':
		return 0;
	case 'c':
		return width ?: 1;
	case 'n':
		return sizeof(int);
	case '[':
		*fmt = strchrnul(at, ']');
		return strnlen(text, width) + 1;
	case 's':
		return min_t(size_t, longest_word(text), width ?: U16_MAX) + 1;
	default:
		return size;
	}
}

static void free_copy(unsigned long copy, unsigned long unused)
{
	kfree((void *)copy);
}

/* The copy counts as a lock, so that unwinding frees it. */
static const char *copy_string(struct rf_domain *domain, const char *text)
{
	const char *copy = kmemdup_nul(text, strlen(text), GFP_ATOMIC | __GFP_NOWARN);

	if (!copy)
		rf_out_of_memory(domain);
	rf_lock(domain, free_copy, (unsigned long)copy, 0);
	return copy;
}

static void drop_string(struct rf_domain *domain, const char *copy)
{
	rf_unlock(domain, free_copy, (unsigned long)copy);
	kfree(copy);
}

int rf_sscanf(const char *text, const char *fmt, ...)
{
	struct rf_domain *domain = rf_frame_domain(rf_frame());
	va_list args;
	int count;

	/* One conversion could change the text, or the format, of those after it. */
	text = copy_string(domain, text);
	fmt = copy_string(domain, fmt);
	va_start(args, fmt);
	for (const char *at = fmt; (at = strchr(at, '%'));) {
		size_t size;

		at++;
		size = conversion_size(&at, text);
		if (size)
			rf_write(domain, va_arg(args, unsigned long), size);
	}
	va_end(args);

	va_start(args, fmt);
	count = vsscanf(text, fmt, args);
	va_end(args);
	drop_string(domain, fmt);
	drop_string(domain, text);
	return count;
}
EXPORT_SYMBOL(rf_sscanf);
