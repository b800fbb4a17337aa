// SPDX-License-Identifier: GPL-2.0-only
/* Says whose memory an address is, for a report. */
#include "ringfence.h"

#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

struct search {
	unsigned long address;
	/* The slab object around the address, if any. */
	unsigned long slab_object;
	struct rf_owner *owner;
};

static void set_type(struct rf_owner *owner, const char *type, unsigned long offset)
{
	strscpy(owner->type, type, sizeof(owner->type));
	owner->offset = offset;
}

static bool describes(const struct rf_object *object, void *data)
{
	const struct rf_class *class = object->class;
	const char *holder = class->domain->mod->name;
	struct search *search = data;
	struct rf_owner *owner = search->owner;
	unsigned long at = search->address;

	/* The first object that has the address in it is final, a grant around it is not. */
	if (rf_within(at, 1, object->address, class->size)) {
		snprintf(owner->text, sizeof(owner->text),
			 class->flags & RF_CLASS_EMBEDDED ? "a %s of %s that the kernel is using" :
							    "the kernel's %s, lent to %s",
			 class->name, holder);
		set_type(owner, class->name, at - object->address);
		return true;
	}
	if (rf_within(at, 1, object->start, object->size))
		snprintf(owner->text, sizeof(owner->text), "byte %lu of %lu (%s) that %s holds",
			 at - object->start, object->size, class->name, holder);
	else if (object->size && object->start == search->slab_object)
		snprintf(owner->text, sizeof(owner->text),
			 "%lu bytes past the end of a %lu-byte allocation of %s",
			 at - object->start - object->size, object->size, holder);
	return false;
}

static void describe_slab(const struct rf_module *desc, struct folio *folio,
			  struct search *search)
{
	unsigned long cache, name, stride = 0, first = (unsigned long)folio_address(folio);
	char text[32] = "";

	/* The slab can be freed under us. */
	if (!get_kernel_nofault(cache, (unsigned long *)((void *)folio + desc->slab_cache)) &&
	    !get_kernel_nofault(name, (unsigned long *)(cache + desc->cache_name)) &&
	    !copy_from_kernel_nofault(text, (void *)name, sizeof(text) - 1))
		stride = kmem_cache_size((struct kmem_cache *)cache);
	if (stride)
		search->slab_object = first + rounddown(search->address - first, stride);
	snprintf(search->owner->text, sizeof(search->owner->text),
		 "an object in the kernel's slab cache %s, or a freed one", text);
}

static void describe_place(struct rf_domain *domain, struct search *search)
{
	struct rf_owner *owner = search->owner;
	unsigned long at = search->address;
	const char *text = "kernel memory";

	if (at < rf_shadow_floor) {
		text = at < PAGE_SIZE ? "a null pointer" : "not a kernel address";
	} else if (rf_on_stack(at)) {
		text = *rf_shadow(at) ? "a module's local variables" :
					"the stack, outside the module's local variables";
	} else if (at >= __START_KERNEL_map && at < MODULES_END) {
		snprintf(owner->text, sizeof(owner->text), "%s %pS",
			 at >= MODULES_VADDR ? "a module's" : "the kernel's", (void *)at);
		return;
	} else if (is_vmalloc_addr((void *)at)) {
		text = "vmalloc or device memory that is not the module's";
	} else if (virt_addr_valid(at)) {
		struct folio *folio = virt_to_folio((void *)at);

		if (folio_test_slab(folio))
			return describe_slab(domain->desc, folio, search);
		text = folio_ref_count(folio) ? "a page of the kernel's" : "a free page";
	}
	strscpy(owner->text, text, sizeof(owner->text));
}

void rf_describe(struct rf_domain *domain, unsigned long address, struct rf_owner *owner)
{
	struct search search = { .address = address, .owner = owner };
	unsigned long cursor = 0, cred = (unsigned long)current_cred();

	describe_place(domain, &search);
	if (rf_within(address, 1, (unsigned long)current, sizeof(*current)))
		set_type(owner, "task_struct", address - (unsigned long)current);
	else if (rf_within(address, 1, cred, sizeof(struct cred)))
		set_type(owner, "cred", address - cred);
	if (owner->type[0])
		snprintf(owner->text, sizeof(owner->text), "the current task's %s", owner->type);
	else if (address >= rf_shadow_floor)
		rf_object_find(&cursor, describes, &search);
}
