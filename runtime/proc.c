// SPDX-License-Identifier: GPL-2.0-only
/* /proc/ringfence: one JSON object to a line. docs/running.md describes the records. */
#include "compat.h"

#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#define FORMAT 1

atomic_long_t rf_memory[RF_USES];

void rf_json_string(struct seq_buf *out, const char *key, const char *text)
{
	seq_buf_printf(out, "%s\"", key);
	for (; *text; text++) {
		u8 byte = *text;

		if (byte < ' ' || byte > '~' || byte == '"' || byte == '\\')
			seq_buf_printf(out, "\\u%04x", byte);
		else
			seq_buf_putc(out, byte);
	}
	seq_buf_putc(out, '"');
}

static void print_status(struct seq_buf *out)
{
	static const char *const uses[] = {
		[RF_FOR_SHADOW] = "shadow",   [RF_FOR_OBJECTS] = "objects",
		[RF_FOR_DOMAINS] = "domains", [RF_FOR_RECORDS] = "records",
	};

	seq_buf_printf(out, "{\"record\":\"status\",\"format\":%d,\"lost_events\":%ld,", FORMAT,
		       atomic_long_read(&rf_lost_events));
	seq_buf_printf(out, "\"failed_allocations\":%ld,", atomic_long_read(&rf_failed_allocations));
	seq_buf_printf(out, "\"memory\":{\"sheets\":%lu", rf_spill_bytes());
	for (int use = 0; use < RF_USES; use++)
		seq_buf_printf(out, ",\"%s\":%ld", uses[use], atomic_long_read(&rf_memory[use]));
	seq_buf_puts(out, "}}\n");
}

/* The file is read again with a larger buffer until it fits. */
static int show(struct seq_file *file, void *unused)
{
	struct seq_buf out;
	char *buffer;
	size_t size = seq_get_buf(file, &buffer);

	seq_buf_init(&out, buffer, size);
	guard(mutex)(&rf_domains_mutex);
	print_status(&out);
	rf_tallies_print(&out);
	for (unsigned int i = 0; rf_log_print(&out, i); i++)
		;
	seq_commit(file, seq_buf_has_overflowed(&out) ? -1 : seq_buf_used(&out));
	return 0;
}

int rf_proc_init(void)
{
	return proc_create_single("ringfence", 0400, NULL, show) ? 0 : -ENOMEM;
}

void rf_proc_exit(void)
{
	remove_proc_entry("ringfence", NULL);
	rf_tallies_exit();
}
