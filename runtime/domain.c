// SPDX-License-Identifier: GPL-2.0-only
/*
 * A domain's life. It is made when its module is loaded, before the kernel has read
 * the module's tables or run any of its code, and ends after the module's exit.
 */
#include "shadow.h"

#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

struct rf_domain __rcu *rf_domains[RF_MAX_DOMAINS];
DECLARE_BITMAP(rf_all_domains, RF_MAX_DOMAINS);
unsigned int rf_domain_limit __read_mostly;
DEFINE_MUTEX(rf_domains_mutex);

static struct rf_module *find_descriptor(struct module *mod)
{
	const struct mod_kallsyms *symbols = rcu_dereference_raw(mod->kallsyms);

	for (int i = symbols->num_symtab - 1; i > 0; i--)
		if (!strcmp(symbols->strtab + symbols->symtab[i].st_name, "__rf_descriptor"))
			return (void *)symbols->symtab[i].st_value;
	return NULL;
}

/*
 * A library shares with its own circle, and any other module with that of the first
 * library it uses.
 */
static int find_dependencies(struct rf_domain *domain)
{
	const struct rf_module *desc = domain->desc;

	__set_bit(domain->id, domain->needs);
	domain->group = rf_is_library(domain) ? rf_circle_party(domain) : rf_own_party(domain);
	for (int i = 0; i < desc->import_count; i++) {
		struct rf_import *import = &desc->imports[i];
		struct rf_domain *provider;

		domain->restricted |= import->flags & RF_IMPORT_DENIED;
		if (!(import->flags & RF_IMPORT_PEER))
			continue;
		provider = rf_stub_owner(rf_all_domains, import->address, &import->slot);
		if (!provider) {
			pr_err("%s: the module that provides %s must be confined too\n",
			       domain->mod->name, import->name);
			return -EPERM;
		}
		if (domain->group == rf_own_party(domain))
			domain->group = rf_circle_party(provider);
		bitmap_or(domain->needs, domain->needs, provider->needs, RF_MAX_DOMAINS);
	}
	bitmap_copy(domain->kin, domain->needs, RF_MAX_DOMAINS);
	return 0;
}

/*
 * A domain that has no tag compares with one that matches nothing, and marks its locals with
 * RF_LOCAL. An immediate belongs to `cmp $TAG, (%r11)` or to `mov $TAG, OFFSET(%r11)`, and
 * no OFFSET within a frame ends in the two bytes that precede it in the former.
 */
static void patch_tag(u8 *immediate, unsigned int width, u64 word)
{
	bool compares = (immediate[-2] | 1) == 0x81 && immediate[-1] == 0x3b;

	if ((u8)word == RF_NO_TAG && !compares)
		word = RF_LOCAL * RF_EACH_BYTE;
	memcpy(immediate, &word, width);
}

/* The text is read-only by now, but has never run. */
static int patch_tags(const struct rf_domain *domain)
{
	const struct rf_module *desc = domain->desc;
	unsigned long skew = offset_in_page(desc->text.start);
	unsigned long count = PFN_UP(skew + desc->text.size);
	struct page **pages;
	u8 *alias;

	if (!desc->tag_count)
		return 0;
	pages = kvmalloc_array(count, sizeof(*pages), GFP_KERNEL);
	if (!pages)
		return -ENOMEM;
	for (unsigned long i = 0; i < count; i++)
		pages[i] = vmalloc_to_page((void *)(desc->text.start - skew) + i * PAGE_SIZE);
	alias = vmap(pages, count, VM_MAP, PAGE_KERNEL);
	kvfree(pages);
	if (!alias)
		return -ENOMEM;
	for (const struct rf_tag_site *site = desc->tags; site < desc->tags + desc->tag_count;
	     site++)
		patch_tag(alias + skew + site->offset, site->width,
			  site->group ? domain->group_word : domain->own_word);
	vunmap(alias);
	vm_unmap_aliases();
	return 0;
}

/* These are the kernel's, or belong to a module that this one depends on, so they stay. */
static int fill_proxies(const struct rf_module *desc)
{
	for (struct rf_proxy *proxy = desc->proxies; proxy < desc->proxies + desc->proxy_count;
	     proxy++) {
		proxy->address = (unsigned long)__symbol_get(proxy->name);
		if (!proxy->address)
			return -ENOENT;
		__symbol_put(proxy->name);
	}
	return 0;
}

static int grant_statics(struct rf_domain *domain)
{
	const struct rf_module *desc = domain->desc;
	const struct module *mod = domain->mod;

	for (int i = 0; i < desc->writable_count; i++)
		if (!rf_rights_assign(rf_own_party(domain), desc->writable[i].start,
				      desc->writable[i].size))
			return -ENOMEM;
	if (mod->percpu_size && !rf_range_add(domain, RF_RANGE_PERCPU, (unsigned long)mod,
					      (__force unsigned long)mod->percpu, mod->percpu_size))
		return -ENOMEM;
	return 0;
}

static void revoke_statics(struct rf_domain *domain, bool only_init)
{
	const struct rf_module *desc = domain->desc;

	for (const struct rf_span *span = desc->writable;
	     span < desc->writable + desc->writable_count; span++) {
		if (only_init != (within_module_init(span->start, domain->mod) ||
				  rf_is_ro_after_init(domain->mod, span->start)))
			continue;
		rf_unseal_all(span->start, span->size);
		rf_rights_revoke(span->start, span->size);
	}
}

static int survey(const struct rf_module *desc)
{
	for (const struct rf_survey *table = desc->surveys;
	     table < desc->surveys + desc->survey_count; table++)
		for (unsigned long i = 0; i < table->count; i++)
			if (!table->hook(table->start + i * table->stride, 0))
				return -EPERM;
	return 0;
}

static int set_up(struct rf_domain *domain)
{
	struct rf_module *desc = domain->desc;
	size_t counters = desc->import_count + desc->slot_count + 1;
	struct rf_domain *needed;
	int error;

	desc->domain = domain;
	desc->shadow = rf_shadow_offset;
	desc->counts = __alloc_percpu(counters * sizeof(long), sizeof(long));
	if (!desc->counts)
		return -ENOMEM;
	for (int i = 0; i < desc->slot_count; i++)
		desc->slots[i].count = desc->counts + desc->import_count + i;
	rf_for_each_domain(needed, domain->needs)
		set_bit(domain->id, needed->kin);

	rf_tree_join(domain);
	error = rf_classes_join(domain) ?: patch_tags(domain) ?: fill_proxies(desc) ?:
		grant_statics(domain) ?: rf_share_imports(domain) ?: survey(desc);
	WRITE_ONCE(desc->running, !error);
	return error;
}

/* The domain, its descriptor and its counters. */
static long weight_of(const struct rf_module *desc)
{
	return sizeof(struct rf_domain) + sizeof(*desc) +
	       (desc->import_count + desc->slot_count) * sizeof(long) * num_possible_cpus();
}

static void tear_down(struct rf_domain *domain)
{
	struct rf_domain *other;

	WRITE_ONCE(domain->desc->running, false);
	rf_objects_undo(domain);
	rf_calls_wait(domain);
	/* Those calls may have been given more on their way out. */
	rf_objects_undo(domain);
	flush_work(&domain->drain);

	guard(mutex)(&rf_domains_mutex);
	revoke_statics(domain, false);
	rf_guards_forget(domain);
	rf_locks_forget(domain);
	rf_objects_forget(domain);
	rf_ranges_forget(domain);
	rf_seals_leave(domain);
	rf_views_forget(domain);
	rf_tree_leave(domain);
	if (domain->desc->counts)
		rf_tally_retire(domain);
	rf_for_each_domain(other, domain->needs)
		clear_bit(domain->id, other->kin);
	clear_bit(domain->id, rf_all_domains);
	RCU_INIT_POINTER(rf_domains[domain->id], NULL);
	synchronize_rcu_expedited();
	rf_callables_forget(domain);
	rf_classes_leave(domain);
	free_percpu(domain->desc->counts);
	rf_account(RF_FOR_DOMAINS, -weight_of(domain->desc));
	kfree(domain);
}

static struct rf_domain *create(struct module *mod, struct rf_module *desc)
{
	struct rf_domain *domain;
	unsigned int id = find_first_zero_bit(rf_all_domains, RF_MAX_DOMAINS);

	if (desc->abi != RF_ABI) {
		pr_err("%s: confined for another version of the runtime; confine it again\n",
		       mod->name);
		return ERR_PTR(-ENOEXEC);
	}
	if (id == RF_MAX_DOMAINS) {
		pr_err("%s: at most %d modules can be confined\n", mod->name, RF_MAX_DOMAINS);
		return ERR_PTR(-ENOSPC);
	}
	domain = kzalloc(sizeof(*domain), GFP_KERNEL);
	if (!domain)
		return ERR_PTR(-ENOMEM);
	domain->id = id;
	domain->mod = mod;
	domain->desc = desc;
	raw_spin_lock_init(&domain->lock);
	INIT_WORK(&domain->drain, rf_drain);
	INIT_LIST_HEAD(&domain->listed);
	INIT_LIST_HEAD(&domain->pages);
	INIT_LIST_HEAD(&domain->ranges);
	INIT_LIST_HEAD(&domain->callables);
	if (find_dependencies(domain)) {
		kfree(domain);
		return ERR_PTR(-EPERM);
	}
	rf_account(RF_FOR_DOMAINS, weight_of(desc));
	rcu_assign_pointer(rf_domains[id], domain);
	WRITE_ONCE(rf_domain_limit, max(rf_domain_limit, id + 1));
	set_bit(id, rf_all_domains);
	return domain;
}

static int admit(struct module *mod)
{
	struct rf_module *desc = find_descriptor(mod);
	struct rf_domain *domain;
	int error;

	if (!desc)
		return 0;
	scoped_guard(mutex, &rf_domains_mutex) {
		domain = create(mod, desc);
		if (IS_ERR(domain))
			return PTR_ERR(domain);
		error = set_up(domain);
	}
	if (error) {
		pr_err("%s: not loaded: error %d\n", mod->name, error);
		tear_down(domain);
	}
	return error;
}

static struct rf_domain *domain_of(const struct module *mod)
{
	struct rf_domain *domain;

	guard(mutex)(&rf_domains_mutex);
	rf_for_each_domain(domain, rf_all_domains)
		if (domain->mod == mod)
			return domain;
	return NULL;
}

static int module_changed(struct notifier_block *block, unsigned long state, void *mod)
{
	struct rf_domain *domain;

	if (state == MODULE_STATE_COMING)
		return notifier_from_errno(admit(mod));
	domain = domain_of(mod);
	if (domain && state == MODULE_STATE_LIVE) {
		revoke_statics(domain, true);
	} else if (domain && state == MODULE_STATE_GOING) {
		/* The init sections are still there if the module never went live. */
		revoke_statics(domain, true);
		tear_down(domain);
	}
	return NOTIFY_OK;
}

/* Ahead of the notifiers that act on a module's jump labels, tracepoints and events. */
struct notifier_block rf_module_notifier = {
	.notifier_call = module_changed,
	.priority = INT_MAX,
};
