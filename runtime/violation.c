// SPDX-License-Identifier: GPL-2.0-only
/*
 * Recording a violation and stopping its module. Records are never overwritten: when
 * the log is full, later ones are counted as lost, and still go to the kernel's log.
 */
#include "compat.h"

#include <linux/bsearch.h>
#include <linux/kallsyms.h>
#include <linux/ratelimit.h>
#include <linux/stacktrace.h>
#include <linux/vmalloc.h>

#define MAX_RECORDS 256
#define MAX_FRAMES 24
#define MAX_NAME 96

struct record {
	enum rf_kind kind;
	bool allowed;
	/* Where it happened, to tell a repeat in audit mode. */
	unsigned long site, repeats;
	unsigned long address, size, offset;
	char module[MODULE_NAME_LEN], function[MAX_NAME], gate[MAX_NAME], detail[192];
	struct rf_owner owner;
	unsigned int depth;
	char backtrace[MAX_FRAMES][MAX_NAME];
};

static const char *const kinds[] = {
	[RF_STORE] = "store", [RF_CALL] = "call", [RF_CONTRACT] = "contract",
	[RF_PORT] = "port",   [RF_TRAP] = "trap", [RF_STATE] = "state",
	[RF_LOAD] = "load",
};

bool rf_audit __ro_after_init;
atomic_long_t rf_lost_events;

static DEFINE_RAW_SPINLOCK(log_lock);
/* One more than is kept, to build a record that will be lost. */
static struct record *records;
static unsigned int record_count;
static unsigned long trace[MAX_FRAMES + 8];

static int compare_origin(const void *key, const void *element)
{
	return (long)key - (long)((const struct rf_origin *)element)->offset;
}

/* Takes off the " [module]" that follows a symbol. */
static void name_function(char *name, unsigned long address)
{
	snprintf(name, MAX_NAME, "%ps", (void *)address);
	*strchrnul(name, ' ') = '\0';
}

/* Finds the module's instruction in the backtrace, and the gate that it called, if any. */
static void locate(struct record *record, const struct rf_module *desc)
{
	unsigned int count = stack_trace_save(trace, ARRAY_SIZE(trace), 0);
	const struct rf_frame *frame = rf_frame();
	const struct rf_origin *origin;
	char name[MAX_NAME];

	for (int i = 0; i < count && record->depth < MAX_FRAMES; i++) {
		unsigned long at = trace[i], offset = at - desc->text.start;

		if (!record->depth && within_module(at, THIS_MODULE))
			continue;
		snprintf(record->backtrace[record->depth++], MAX_NAME, "%pB", (void *)at);
		if (record->function[0])
			continue;
		if (offset - 1 < desc->text.size) {
			origin = bsearch((void *)offset, desc->origins, desc->origin_count,
					 sizeof(*origin), compare_origin);
			name_function(record->function, at - 1);
			record->offset = origin ? origin->original : 0;
			record->site += at;
		} else if (rf_within(at - 1, 1, desc->gates.start, desc->gates.size)) {
			name_function(name, at - 1);
			if (strchr(name, '.') && !strstr(name, ".common.") && !record->gate[0])
				strscpy(record->gate, strchr(name, '.') + 1, sizeof(record->gate));
			record->site += at;
			/* The function that this gate called has returned, or made a tail call. */
			if (str_has_prefix(name, "__rf_role.") && frame && frame->slot)
				name_function(record->function, frame->slot->body);
		}
	}
}

static bool is_repeat(const struct record *new)
{
	for (struct record *old = records; old < new; old++) {
		if (old->site == new->site && old->kind == new->kind &&
		    !strcmp(old->module, new->module) && !strcmp(old->function, new->function) &&
		    (new->kind == RF_STORE || new->kind == RF_LOAD ||
		     !strcmp(old->detail, new->detail))) {
			old->repeats++;
			return true;
		}
	}
	return false;
}

static __printf(5, 0) void append(struct rf_domain *domain, enum rf_kind kind,
				  unsigned long address, unsigned long size, const char *fmt,
				  va_list args)
{
	static DEFINE_RATELIMIT_STATE(limit, 5 * HZ, 10);
	struct record *record;

	record = memset(&records[record_count], 0, sizeof(*record));
	record->kind = kind;
	record->allowed = !domain->stopped;
	record->address = address;
	record->size = size;
	strscpy(record->module, domain->mod->name, sizeof(record->module));
	vsnprintf(record->detail, sizeof(record->detail), fmt, args);
	locate(record, domain->desc);
	/* Gates check small writes with the helpers that the module's own stores use. */
	if ((kind == RF_STORE || kind == RF_LOAD) && record->gate[0])
		record->kind = RF_CONTRACT;
	if (record->allowed && is_repeat(record))
		return;
	if (kind != RF_PORT && (address || size))
		rf_describe(domain, address, &record->owner);

	if (record_count < MAX_RECORDS)
		/* Readers take no lock, and look only at records below the count. */
		smp_store_release(&record_count, record_count + 1);
	else
		atomic_long_inc(&rf_lost_events);
	if (!record->allowed || record < records + MAX_RECORDS || __ratelimit(&limit))
		pr_err("%s %s in %s+%#lx: %s%s%s\n", record->module,
		       record->allowed ? "audited" : "stopped", record->function, record->offset,
		       record->detail, record->owner.text[0] ? ": " : "", record->owner.text);
}

static __printf(5, 0) void note(struct rf_domain *domain, enum rf_kind kind,
				unsigned long address, unsigned long size, const char *fmt,
				va_list args)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&log_lock, flags);
	append(domain, kind, address, size, fmt, args);
	raw_spin_unlock_irqrestore(&log_lock, flags);
}

/* Only the first violation of a module is recorded: the rest follow from its being stopped. */
static __printf(5, 0) void stop(struct rf_domain *domain, enum rf_kind kind,
				unsigned long address, unsigned long size, const char *fmt,
				va_list args)
{
	WRITE_ONCE(domain->desc->running, false);
	if (xchg(&domain->stopped, true))
		return;
	note(domain, kind, address, size, fmt, args);
	rf_objects_stop(domain);
	rf_drain_soon(domain);
}

void rf_violation(struct rf_domain *domain, enum rf_kind kind, unsigned long address,
		  unsigned long size, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	(rf_audit ? note : stop)(domain, kind, address, size, fmt, args);
	va_end(args);
	if (!rf_audit)
		rf_unwind();
}

/* For what audit mode cannot let happen either. */
static __printf(4, 5) void condemn(struct rf_domain *domain, enum rf_kind kind,
				   unsigned long address, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	stop(domain, kind, address, 0, fmt, args);
	va_end(args);
}

void rf_left_behind(struct rf_domain *domain, const char *what, unsigned long address)
{
	condemn(domain, RF_STATE, address, "unloaded while the kernel still had its %s", what);
}

void __noreturn rf_out_of_memory(struct rf_domain *domain)
{
	condemn(domain, RF_STATE, 0, "no memory is left to keep track of the module's rights");
	rf_unwind();
}

void __noreturn rf_trap(struct rf_domain *domain)
{
	condemn(domain, RF_TRAP, 0, "BUG(), or control ran off the end of a function");
	rf_unwind();
}
EXPORT_SYMBOL(rf_trap);

void rf_too_deep(struct rf_domain *domain)
{
	condemn(domain, RF_STATE, 0, "it was about to run out of stack");
}
EXPORT_SYMBOL(rf_too_deep);

void __noreturn rf_overflow(struct rf_domain *domain)
{
	rf_too_deep(domain);
	rf_unwind();
}
EXPORT_SYMBOL(rf_overflow);

void rf_refuse(struct rf_domain *domain, const char *reason, unsigned long address)
{
	rf_violation(domain, RF_CONTRACT, address, 0, "%s", reason);
}
EXPORT_SYMBOL(rf_refuse);

/* False past the last record. */
bool rf_log_print(struct seq_buf *out, unsigned int index)
{
	const struct record *record = &records[index];

	/* Pairs with append(). */
	if (index >= smp_load_acquire(&record_count))
		return false;
	seq_buf_printf(out, "{\"record\":\"violation\",\"kind\":\"%s\",\"action\":\"%s\",",
		       kinds[record->kind], record->allowed ? "allowed" : "stopped");
	seq_buf_printf(out, "\"offset\":%lu,\"address\":\"%#lx\",\"size\":%lu,\"repeats\":%lu",
		       record->offset, record->address, record->size, record->repeats);
	rf_json_string(out, ",\"module\":", record->module);
	rf_json_string(out, ",\"function\":", record->function);
	rf_json_string(out, ",\"detail\":", record->detail);
	rf_json_string(out, ",\"owner\":", record->owner.text);
	if (record->gate[0])
		rf_json_string(out, ",\"gate\":", record->gate);
	if (record->owner.type[0]) {
		rf_json_string(out, ",\"object_type\":", record->owner.type);
		seq_buf_printf(out, ",\"object_offset\":%lu", record->owner.offset);
	}
	seq_buf_puts(out, ",\"backtrace\":[");
	for (int i = 0; i < record->depth; i++)
		rf_json_string(out, i ? "," : "", record->backtrace[i]);
	seq_buf_puts(out, "]}\n");
	return true;
}

int rf_log_init(void)
{
	records = vzalloc(sizeof(*records) * (MAX_RECORDS + 1));
	rf_account(RF_FOR_RECORDS, sizeof(*records) * (MAX_RECORDS + 1));
	return records ? 0 : -ENOMEM;
}

void rf_log_exit(void)
{
	vfree(records);
}
