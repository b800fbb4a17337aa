// SPDX-License-Identifier: GPL-2.0-only
/*
 * Rights that belong to one thread: those of the child domain that it has entered, and those to
 * local variables that an outer call has exported. They are passes in the frame of the call that
 * asked for them, and end with it. A pass of size zero names the domain that was entered.
 */
#include "supervisor.h"

#define INTERRUPTS (NMI_MASK | HARDIRQ_MASK | SOFTIRQ_OFFSET)

#define for_each_pass(pass, frame) \
	for (typeof(&(frame)->passes[0]) pass = (frame)->passes; \
	     pass < (frame)->passes + (frame)->pass_count; pass++)

/* The principal that a call acts for, or -ESRCH if that has been deleted. */
int rf_actor_in(const struct rf_frame *frame)
{
	for_each_pass(pass, frame)
		if (!pass->size)
			return rf_tree_find(pass->pd);
	return rf_own_party(rf_frame_domain(frame));
}

/* Zero leaves. */
int rf_pass_enter(int number)
{
	struct rf_frame *frame = rf_frame();

	for_each_pass(pass, frame)
		if (!pass->size)
			*pass = frame->passes[--frame->pass_count];
	if (!number)
		return 0;
	if (frame->pass_count == RF_MAX_PASSES)
		return -ENOSPC;
	frame->passes[frame->pass_count++] = (struct rf_pass){ .pd = number };
	return 0;
}

/* Sets a right to local variables of this call. It replaces the passes that it overlaps. */
int rf_pass_stack(struct rf_request request, unsigned long start, unsigned long size)
{
	struct rf_frame *frame = rf_frame();
	int number = rf_tree_number(request.target);
	struct rf_pass passes[RF_MAX_PASSES];
	unsigned int count = 0;

	if (!size || request.right > RINGFENCE_READ_WRITE ||
	    (request.verb != RF_RELEASE &&
	     (request.verb != RF_PROTECT || request.target == request.actor)))
		return -EINVAL;
	if (rf_frame_around(start) != frame ||
	    rf_owned_run(rf_frame_domain(frame), start, size) < size)
		return -EPERM;
	for_each_pass(pass, frame)
		if (!pass->size || pass->start >= start + size || start >= pass->start + pass->size ||
		    (request.verb != RF_RELEASE && pass->pd != number))
			passes[count++] = *pass;
	if (request.right) {
		if (count == RF_MAX_PASSES)
			return -ENOSPC;
		passes[count++] = (struct rf_pass){ start, number, size, request.right };
	}
	memcpy(frame->passes, passes, count * sizeof(*passes));
	frame->pass_count = count;
	return 0;
}

/* A pass is good only while the bytes are still locals of the module that gave it. */
static unsigned long exported_run(const struct rf_frame *frame, const unsigned long *stands_for,
				  enum ringfence_right least, unsigned long start,
				  unsigned long size)
{
	for_each_pass(pass, frame) {
		int principal = rf_tree_find(pass->pd);

		if (rf_within(start, 1, pass->start, pass->size) && pass->right >= least &&
		    principal >= 0 && test_bit(principal, stands_for))
			return rf_owned_run(rf_frame_domain(frame), start,
					    min(size, pass->start + pass->size - start));
	}
	return 0;
}

/* How many bytes from the start a call may use through passes. */
unsigned long rf_passed_run(const struct rf_frame *frame, enum rf_access access,
			    unsigned long start, unsigned long size)
{
	const unsigned long *module = rf_frame_domain(frame)->stands_for, *child = NULL;
	enum ringfence_right least = access == RF_MAY_READ ? RINGFENCE_READ_ONLY :
							     RINGFENCE_READ_WRITE;
	unsigned long run = 0;
	int actor;

	guard(rcu)();
	actor = rf_actor_in(frame);
	if (actor >= RF_FIRST_MADE) {
		child = rf_tree_stands_for(actor);
		run = rf_principals_reach(child, access, start, size);
	}
	if (access == RF_MAY_CALL)
		return run;
	/* An interrupt has none of the rights of the thread that it cut into. */
	for (const struct rf_frame *outer = frame->outer;
	     !run && outer && !((outer->preempt ^ frame->preempt) & INTERRUPTS);
	     outer = outer->outer) {
		run = exported_run(outer, module, least, start, size);
		if (!run && child)
			run = exported_run(outer, child, least, start, size);
	}
	return run;
}
