// SPDX-License-Identifier: GPL-2.0-only
/* Stand-ins for the imports whose writes depend on a format string. */
#include "ringfence.h"

#include <linux/ctype.h>

int rf_sprintf(char *buffer, const char *fmt, ...)
{
	va_list args;
	int length;

	va_start(args, fmt);
	length = vsnprintf(NULL, 0, fmt, args);
	va_end(args);
	rf_write(rf_frame_domain(rf_frame()), (unsigned long)buffer, length + 1UL);

	/* The arguments may have grown since they were measured. */
	va_start(args, fmt);
	length = vscnprintf(buffer, length + 1UL, fmt, args);
	va_end(args);
	return length;
}
EXPORT_SYMBOL(rf_sprintf);

/* The most that the conversion after a '%' can write, or zero. Moves *fmt past it. */
static size_t conversion_size(const char **fmt, const char *text)
{
	const char *at = *fmt;
	size_t width = 0, size = sizeof(int);

	if (*at == '*') {
		while (*at && !isspace(*at) && *at != '%')
			at++;
		*fmt = at;
		return 0;
	}
	for (; isdigit(*at); at++)
		width = width * 10 + *at - '0';
	/* The kernel keeps the width in 16 bits, and takes an overflow as no width. */
	if (width > S16_MAX)
		width = 0;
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
		fallthrough;
	case 's':
		return strnlen(text, width ?: SIZE_MAX) + 1;
	default:
		return size;
	}
}

int rf_sscanf(const char *text, const char *fmt, ...)
{
	struct rf_domain *domain = rf_frame_domain(rf_frame());
	va_list args;
	int count;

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
	return count;
}
EXPORT_SYMBOL(rf_sscanf);
