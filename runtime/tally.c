// SPDX-License-Identifier: GPL-2.0-only
/*
 * The counts of each module's calls. Those of its earlier loads are summed, so that loading a
 * module again and again takes no more memory. All of it is guarded by the domains' mutex.
 */
#include "compat.h"

#include <linux/slab.h>

#define MAX_RETIRED 1024

struct count {
	struct list_head list;
	unsigned long calls;
	char function[];
};

struct tally {
	struct list_head list;
	char module[MODULE_NAME_LEN];
	const char *state;
	unsigned long loads;
	struct list_head entries, imports;
	/* A bit for each check, if coverage is recorded. */
	unsigned long *reached, checks;
};

/* The one that was unloaded last is last. */
static LIST_HEAD(retired);
static unsigned int retired_count;

static void *allocate(size_t size)
{
	void *memory = kzalloc(size, GFP_KERNEL);

	if (memory)
		rf_account(RF_FOR_RECORDS, ksize(memory));
	else
		atomic_long_inc(&rf_lost_events);
	return memory;
}

static void release(void *memory)
{
	rf_account(RF_FOR_RECORDS, -ksize(memory));
	kfree(memory);
}

static struct tally *new_tally(const struct rf_domain *domain, const char *state)
{
	struct tally *tally = allocate(sizeof(*tally));

	if (!tally)
		return NULL;
	strscpy(tally->module, domain->mod->name, sizeof(tally->module));
	tally->state = state;
	INIT_LIST_HEAD(&tally->list);
	INIT_LIST_HEAD(&tally->entries);
	INIT_LIST_HEAD(&tally->imports);
	return tally;
}

static void free_tally(struct tally *tally)
{
	struct count *count, *next;

	list_splice(&tally->imports, &tally->entries);
	list_for_each_entry_safe(count, next, &tally->entries, list)
		release(count);
	list_del(&tally->list);
	release(tally->reached);
	release(tally);
}

static void add_calls(struct list_head *counts, const char *function, unsigned long calls)
{
	struct count *count;

	list_for_each_entry(count, counts, list) {
		if (!strcmp(count->function, function)) {
			count->calls += calls;
			return;
		}
	}
	count = allocate(struct_size(count, function, strlen(function) + 1));
	if (!count)
		return;
	memcpy(count->function, function, strlen(function));
	count->calls = calls;
	list_add_tail(&count->list, counts);
}

static void add_coverage(struct tally *tally, const struct rf_span *marks)
{
	if (marks->size && !tally->reached) {
		tally->reached = allocate(BITS_TO_LONGS(marks->size) * sizeof(long));
		tally->checks = tally->reached ? marks->size : 0;
	}
	for (unsigned long i = 0; i < min(marks->size, tally->checks); i++)
		if (((u8 *)marks->start)[i])
			__set_bit(i, tally->reached);
}

static void add_load(struct tally *tally, const struct rf_module *desc)
{
	char name[128];
	int cpu;

	tally->loads++;
	add_coverage(tally, &desc->coverage);
	for (unsigned long i = 0; i < desc->import_count + desc->slot_count; i++) {
		unsigned long calls = 0;

		for_each_possible_cpu(cpu)
			calls += *per_cpu_ptr(desc->counts + i, cpu);
		if (calls && i < desc->import_count) {
			add_calls(&tally->imports, desc->imports[i].name, calls);
		} else if (calls) {
			snprintf(name, sizeof(name), "%ps",
				 (void *)desc->slots[i - desc->import_count].body);
			*strchrnul(name, ' ') = '\0';
			add_calls(&tally->entries, name, calls);
		}
	}
}

/* Gives their sum. */
static unsigned long print_counts(struct seq_buf *out, const struct list_head *counts)
{
	unsigned long total = 0;
	struct count *count;

	list_for_each_entry(count, counts, list) {
		rf_json_string(out, total ? "," : "", count->function);
		seq_buf_printf(out, ":%lu", count->calls);
		total += count->calls;
	}
	return total;
}

static void print_tally(struct seq_buf *out, const struct tally *tally)
{
	unsigned long in, calls_out;

	rf_json_string(out, "{\"record\":\"module\",\"name\":", tally->module);
	rf_json_string(out, ",\"state\":", tally->state);
	seq_buf_printf(out, ",\"loads\":%lu,\"entries\":{", tally->loads);
	in = print_counts(out, &tally->entries);
	seq_buf_puts(out, "},\"imports\":{");
	calls_out = print_counts(out, &tally->imports);
	seq_buf_printf(out, "},\"calls_in\":%lu,\"calls_out\":%lu", in, calls_out);
	if (tally->checks) {
		seq_buf_puts(out, ",\"reached\":\"");
		for (unsigned long i = 0; i < tally->checks; i++)
			seq_buf_putc(out, test_bit(i, tally->reached) ? '1' : '0');
		seq_buf_putc(out, '"');
	}
	seq_buf_puts(out, "}\n");
}

void rf_tallies_print(struct seq_buf *out)
{
	struct rf_domain *domain;
	struct tally *tally;

	list_for_each_entry(tally, &retired, list)
		print_tally(out, tally);
	rf_for_each_domain(domain, rf_all_domains) {
		if (!domain->desc->counts || seq_buf_has_overflowed(out))
			continue;
		tally = new_tally(domain, domain->stopped ? "stopped" : "running");
		if (!tally)
			continue;
		add_load(tally, domain->desc);
		print_tally(out, tally);
		free_tally(tally);
	}
}

static struct tally *earlier_loads(const struct rf_domain *domain, const char *state)
{
	struct tally *tally;

	list_for_each_entry(tally, &retired, list)
		if (!strcmp(tally->module, domain->mod->name) && !strcmp(tally->state, state))
			return tally;
	return NULL;
}

void rf_tally_retire(struct rf_domain *domain)
{
	const char *state = domain->stopped ? "stopped" : "unloaded";
	struct tally *tally = earlier_loads(domain, state) ?: new_tally(domain, state);

	if (!tally)
		return;
	retired_count += !tally->loads;
	add_load(tally, domain->desc);
	list_move_tail(&tally->list, &retired);
	if (retired_count > MAX_RETIRED) {
		free_tally(list_first_entry(&retired, struct tally, list));
		retired_count--;
		atomic_long_inc(&rf_lost_events);
	}
}

void rf_tallies_exit(void)
{
	while (!list_empty(&retired))
		free_tally(list_first_entry(&retired, struct tally, list));
}
