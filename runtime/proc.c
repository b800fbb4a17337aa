// SPDX-License-Identifier: GPL-2.0-only
/* /proc/ringfence: one JSON object to a line. docs/running.md describes the records. */
#include "compat.h"

#include <linux/proc_fs.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#define FORMAT 1
#define MAX_RETIRED 1024

/* The last line of a module that was unloaded. */
struct retired {
	struct list_head list;
	char line[];
};

/* Oldest first. Guarded by the domains' mutex. */
static LIST_HEAD(retired);
static unsigned int retired_count;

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

/* Prints the counters that are not zero, and returns their sum. */
static unsigned long print_counts(struct seq_buf *out, const struct rf_module *desc,
				  unsigned long first, unsigned long count)
{
	unsigned long total = 0;
	char name[128];
	int cpu;

	for (unsigned long i = first; i < first + count; i++) {
		unsigned long calls = 0;

		for_each_possible_cpu(cpu)
			calls += *per_cpu_ptr(desc->counts + i, cpu);
		if (!calls)
			continue;
		if (i < desc->import_count)
			strscpy(name, desc->imports[i].name, sizeof(name));
		else
			snprintf(name, sizeof(name), "%ps",
				 (void *)desc->slots[i - desc->import_count].body);
		*strchrnul(name, ' ') = '\0';
		rf_json_string(out, total ? "," : "", name);
		seq_buf_printf(out, ":%lu", calls);
		total += calls;
	}
	return total;
}

static void print_domain(struct seq_buf *out, const struct rf_domain *domain, const char *state)
{
	const struct rf_module *desc = domain->desc;
	unsigned long in, calls_out;

	rf_json_string(out, "{\"record\":\"module\",\"name\":", domain->mod->name);
	rf_json_string(out, ",\"state\":", domain->stopped ? "stopped" : state);
	seq_buf_puts(out, ",\"entries\":{");
	in = print_counts(out, desc, desc->import_count, desc->slot_count);
	seq_buf_puts(out, "},\"imports\":{");
	calls_out = print_counts(out, desc, 0, desc->import_count);
	seq_buf_printf(out, "},\"calls_in\":%lu,\"calls_out\":%lu", in, calls_out);
	if (desc->coverage.size) {
		seq_buf_puts(out, ",\"reached\":\"");
		for (unsigned long i = 0; i < desc->coverage.size; i++)
			seq_buf_putc(out, ((u8 *)desc->coverage.start)[i] ? '1' : '0');
		seq_buf_putc(out, '"');
	}
	seq_buf_puts(out, "}\n");
}

void rf_proc_retire(struct rf_domain *domain)
{
	struct retired *entry = NULL;
	struct seq_buf out;

	for (size_t size = 1024; !entry; size *= 2) {
		entry = kvmalloc(size, GFP_KERNEL);
		if (!entry) {
			atomic_long_inc(&rf_lost_events);
			return;
		}
		seq_buf_init(&out, entry->line, size - sizeof(*entry));
		print_domain(&out, domain, "unloaded");
		seq_buf_putc(&out, '\0');
		if (seq_buf_has_overflowed(&out)) {
			kvfree(entry);
			entry = NULL;
		}
	}
	list_add_tail(&entry->list, &retired);
	if (++retired_count <= MAX_RETIRED)
		return;
	entry = list_first_entry(&retired, struct retired, list);
	list_del(&entry->list);
	kvfree(entry);
	retired_count--;
	atomic_long_inc(&rf_lost_events);
}

/* The file is read again with a larger buffer until it fits. */
static int show(struct seq_file *file, void *unused)
{
	struct rf_domain *domain;
	struct retired *entry;
	struct seq_buf out;
	char *buffer;
	size_t size = seq_get_buf(file, &buffer);

	seq_buf_init(&out, buffer, size);
	guard(mutex)(&rf_domains_mutex);
	seq_buf_printf(&out, "{\"record\":\"status\",\"format\":%d,\"lost_events\":%ld}\n", FORMAT,
		       atomic_long_read(&rf_lost_events));
	list_for_each_entry(entry, &retired, list)
		seq_buf_puts(&out, entry->line);
	rf_for_each_domain(domain, rf_all_domains)
		if (domain->desc->counts)
			print_domain(&out, domain, "running");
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
	struct retired *entry, *next;

	remove_proc_entry("ringfence", NULL);
	list_for_each_entry_safe(entry, next, &retired, list)
		kvfree(entry);
}
