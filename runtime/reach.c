// SPDX-License-Identifier: GPL-2.0-only
/*
 * Kernel objects that a module has, though no crossing gave them to it: those that a call
 * in progress was passed, those that the kernel's own pointers lead to from one that it
 * has, and those that a contract can tell to be its own. None is recorded, so each is the
 * module's for just as long as the kernel's state says so.
 */
#include "compat.h"

#include <linux/mm.h>
#include <linux/uaccess.h>

/* Of the objects of one class that a domain holds, so many of the newest are followed. */
#define MAX_ROOTS 128

#define CLAIMED (RF_CLASS_SLAB | RF_CLASS_FOLIO | RF_CLASS_CONTENTS | RF_CLASS_TAIL)

/* The next object after `loan` that a call in progress was passed. It moves `frame` outwards. */
static __always_inline const struct rf_loan *
next_presence(struct rf_domain *domain, const struct rf_frame **frame, const struct rf_loan *loan)
{
	for (; *frame; *frame = (*frame)->outer, loan = NULL) {
		const struct rf_loan *first = (*frame)->loans;

		for (loan = loan ? loan + 1 : first; loan < first + (*frame)->loan_count; loan++) {
			if (loan->class && rf_is_kin(domain, rf_frame_domain(*frame)))
				return loan;
		}
	}
	return NULL;
}

#define for_each_presence(loan, frame, domain) \
	for (frame = rf_frame(), loan = NULL; (loan = next_presence(domain, &frame, loan));)

static struct rf_class *class_in(const struct rf_frame *frame, const struct rf_loan *loan)
{
	return &frame->gate->module->classes[loan->class - 1];
}

static bool is_present(struct rf_class *class, unsigned long address)
{
	const struct rf_frame *frame;
	const struct rf_loan *loan;

	for_each_presence(loan, frame, class->domain)
		if (loan->start == address && class_in(frame, loan)->type == class->type)
			return true;
	return false;
}

/* The object of a claimed kind that an address lies in, and which kind that is. */
static unsigned long candidate(unsigned long address, unsigned long *kind)
{
	unsigned long pfn = (address - (unsigned long)vmemmap) / sizeof(struct page);
	struct folio *folio;

	if (address >= (unsigned long)vmemmap && pfn_valid(pfn)) {
		*kind = RF_CLASS_FOLIO;
		return (unsigned long)page_folio(pfn_to_page(pfn));
	}
	if (!rf_within(address, 1, PAGE_OFFSET, (unsigned long)high_memory - PAGE_OFFSET) ||
	    !pfn_valid(PHYS_PFN(address - PAGE_OFFSET)))
		return 0;
	folio = virt_to_folio((void *)address);
	*kind = folio_test_slab(folio) ? RF_CLASS_SLAB : RF_CLASS_CONTENTS;
	return *kind == RF_CLASS_SLAB ? rf_slab_object(address) : (unsigned long)folio;
}

static unsigned long allocation(unsigned long candidate, unsigned long kind)
{
	if (kind == RF_CLASS_CONTENTS)
		return rf_page_address((struct page *)candidate);
	return kind == RF_CLASS_SLAB ? candidate : 0;
}

static bool is_claimed(struct rf_class *class, unsigned long address)
{
	unsigned long kind = 0, object = class->flags & CLAIMED ? candidate(address, &kind) : 0;

	if (class->flags & RF_CLASS_TAIL)
		object = allocation(object, kind);
	else if (!(class->flags & kind))
		return false;
	return object && object == address && class->claim(address, 0);
}

/* Whether the module has the object itself, and not only a way to it. */
bool rf_has(struct rf_class *class, unsigned long address)
{
	return rf_holds(class, address) || is_present(class, address) || is_claimed(class, address);
}

/* A pointer that a module wrote, or that came in its file, leads nowhere. */
static bool leads(struct rf_domain *domain, const struct rf_path *path, unsigned long root,
		  unsigned long address)
{
	unsigned long slots[RF_MAX_HOPS], at = root;

	for (int i = 0; i < path->hop_count; i++) {
		slots[i] = at + path->hops[i];
		if (at < rf_shadow_floor || get_kernel_nofault(at, (unsigned long *)slots[i]))
			return false;
	}
	if (at + path->offset != address)
		return false;
	for (int i = 0; i < path->hop_count; i++)
		if (rf_rights_run(domain, slots[i], 1) || rf_inside(domain, slots[i], 1))
			return false;
	return true;
}

static bool leads_from_held(struct rf_domain *domain, const struct rf_path *path,
			    unsigned long address)
{
	struct rf_domain *holder;
	struct rf_object *object;
	unsigned long flags;
	bool found = false;

	guard(rcu)();
	rf_for_each_domain(holder, domain->kin) {
		/* Pairs with rf_classes_join(). */
		const struct rf_class *root = smp_load_acquire(&holder->class_of[path->root->type]);
		int left = MAX_ROOTS;

		if (!root || !root->listed)
			continue;
		raw_spin_lock_irqsave(&holder->lock, flags);
		list_for_each_entry(object, root->roots ?: &holder->listed, list) {
			if (object->class != root)
				continue;
			found = leads(domain, path, object->address, address);
			if (found || !--left)
				break;
		}
		raw_spin_unlock_irqrestore(&holder->lock, flags);
		if (found)
			return true;
	}
	return false;
}

static bool leads_from_call(struct rf_domain *domain, const struct rf_path *path,
			    unsigned long address)
{
	const struct rf_frame *frame;
	const struct rf_loan *loan;

	if (!path->root)
		return in_task() && leads(domain, path, (unsigned long)current, address);
	if (!path->hop_count)
		return rf_has(path->root, address - path->offset);
	for_each_presence(loan, frame, domain)
		if (class_in(frame, loan)->type == path->root->type &&
		    leads(domain, path, loan->start, address))
			return true;
	return false;
}

/* A driver may pass one of its libraries an object of another's. */
static bool is_callers(const struct rf_class *class, unsigned long address)
{
	struct rf_domain *holder;

	for (struct rf_frame *frame = rf_frame(); frame; frame = frame->outer) {
		struct rf_domain *user = rf_frame_domain(frame);

		if (user == class->domain || !rf_needs(user, class->domain))
			continue;
		rf_for_each_domain(holder, user->needs) {
			struct rf_class *theirs = holder->class_of[class->type];

			if (theirs && rf_holds(theirs, address))
				return true;
		}
	}
	return false;
}

/* By the paths that declarations name, or by all. */
bool rf_reaches(struct rf_class *class, unsigned long address, bool by_rule)
{
	const struct rf_path *path = class->paths, *end = path + class->path_count, *first;

	if (is_present(class, address) || is_claimed(class, address))
		return true;
	for (; path < end && path->is_part; path++)
		if (rf_has(path->root, address - path->offset))
			return true;
	if (is_callers(class, address))
		return true;
	if (!by_rule || path == end ||
	    rf_belonging_run(class->domain, address, class->size ?: 1) == (class->size ?: 1))
		return false;
	for (first = path; path < end; path++)
		if (leads_from_call(class->domain, path, address))
			return true;
	for (path = first; path < end; path++)
		if (path->root && path->hop_count && leads_from_held(class->domain, path, address))
			return true;
	return false;
}

unsigned long rf_finds(struct rf_class *class, unsigned long address)
{
	return rf_holds(class, address) || rf_reaches(class, address, true);
}
EXPORT_SYMBOL(rf_finds);

static bool is_own(struct rf_class *class, unsigned long address, bool is_constant)
{
	struct rf_domain *domain = class->domain;
	unsigned long run = rf_belonging_run(domain, address, class->size);

	if (run == class->size)
		return true;
	if (is_constant && (rf_inside(domain, address, class->size) ||
			    rf_is_constant(domain, address)))
		return true;
	return rf_writable(domain, address + run, class->size - run);
}

void rf_check_object(struct rf_class *class, unsigned long address, bool is_constant,
		     unsigned int depth)
{
	if (IS_ERR_OR_NULL((void *)address) || rf_holds(class, address))
		return;
	if (class->flags & RF_CLASS_OWN && is_own(class, address, is_constant))
		rf_admit(class, address, depth);
	else if (rf_reaches(class, address, true))
		return;
	else if (class->flags & RF_CLASS_EMBEDDED)
		rf_adopt(class, address);
	else
		rf_not_held(class, address);
}

void rf_pass(struct rf_class *class, unsigned long address)
{
	rf_check_object(class, address, false, 0);
}
EXPORT_SYMBOL(rf_pass);

void rf_show_kernel(struct rf_class *class, unsigned long address)
{
	rf_check_object(class, address, true, 0);
}
EXPORT_SYMBOL(rf_show_kernel);

/* The kernel may hand back the module's own memory, which is not to skip its checks. */
void rf_receive(struct rf_class *class, unsigned long address)
{
	if (address < rf_shadow_floor || IS_ERR_VALUE(address) ||
	    rf_belonging_run(class->domain, address, class->size ?: 1) == (class->size ?: 1))
		return;
	if (rf_object_add(class, address))
		rf_out_of_memory(class->domain);
}
EXPORT_SYMBOL(rf_receive);

static unsigned long field_run(const struct rf_class *class, unsigned long object,
			       unsigned long start)
{
	for (const struct rf_span *field = class->fields; field < class->fields + class->field_count;
	     field++)
		if (rf_within(start, 1, object + field->start, field->size))
			return object + field->start + field->size - start;
	return 0;
}

static __always_inline unsigned long contents_run(struct folio *folio, unsigned long start)
{
	return (unsigned long)folio_address(folio) + folio_size(folio) - start;
}

/* How many bytes from the start are lent with an object that is claimed. */
unsigned long rf_claimed_run(const struct rf_domain *domain, unsigned long start)
{
	unsigned long kind = RF_CLASS_CURRENT, object = (unsigned long)current, run;

	if (!rf_within(start, 1, object, sizeof(*current)))
		object = candidate(start, &kind);
	for (int i = 0; object && i < domain->claimed_count; i++) {
		struct rf_class *class = &domain->desc->classes[domain->claimed[i]];
		unsigned long head;

		if (!(class->flags & (kind | RF_CLASS_TAIL)))
			continue;
		head = class->flags & RF_CLASS_TAIL ? allocation(object, kind) : 0;
		if (head && start - head >= class->size && class->claim(head, 0))
			return rf_allocated(start);
		if (!(class->flags & kind))
			continue;
		run = kind == RF_CLASS_CONTENTS ? contents_run((struct folio *)object, start) :
						  field_run(class, object, start);
		if (run && (kind == RF_CLASS_CURRENT ? in_task() : class->claim(object, 0)))
			return run;
	}
	return 0;
}

/* How many bytes from the start are lent with an object that is present or claimed. */
unsigned long rf_reached_run(struct rf_domain *domain, unsigned long start, unsigned long size)
{
	const struct rf_frame *frame;
	const struct rf_loan *loan;
	unsigned long run;

	for_each_presence(loan, frame, domain) {
		const struct rf_class *class = class_in(frame, loan);

		run = class->flags & RF_CLASS_PASSING ? field_run(class, loan->start, start) : 0;
		if (run)
			return min(run, size);
	}
	return domain->claimed_count ? min(rf_claimed_run(domain, start), size) : 0;
}
