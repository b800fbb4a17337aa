/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The memory supervisor, for modules that run confined. docs/supervisor.md has the rules.
 *
 * A call acts for the calling module, or for the child domain that it has entered. It gives zero
 * or a domain's number if it succeeds. Otherwise it changes nothing, and gives:
 *
 *   -EPERM   the caller may not do that to every byte of the range, or to that domain
 *   -EACCES  it would make code writable
 *   -EBUSY   the memory to subdivide is shared
 *   -ESRCH   there is no such domain, or no longer
 *   -EINVAL  the range is empty or not the kernel's, or the right or kind of domain is wrong
 *   -ENOSPC  there is no room for another domain, or for another right on this stack
 *   -EAGAIN  the call may sleep, and the caller may not
 *   -ENODEV  the module is not confined
 *
 * After -ENOMEM, some rights to the range may be missing.
 */
#ifndef RINGFENCE_SUPERVISOR_H
#define RINGFENCE_SUPERVISOR_H

#include <linux/types.h>

/* None ranks below read-only, and that below the other three, which rank equal. */
enum ringfence_right {
	RINGFENCE_NONE,
	RINGFENCE_READ_ONLY,
	RINGFENCE_READ_WRITE,
	RINGFENCE_EXECUTE_READ,
	/* On the first byte of a function: to call it, in the domain of its module. */
	RINGFENCE_GATE,
};

/* The group that has every domain as a member. */
#define RINGFENCE_EVERYONE 4095

/* Sets the caller's own right. */
int ringfence_mprot(const void *start, size_t size, enum ringfence_right right);
/* Sets the right of another domain, or of a group. */
int ringfence_mprot_export(const void *start, size_t size, enum ringfence_right right, int pd);

/* For allocators: gives memory to the module that called this one, and takes it from all. */
int ringfence_perm_alloc(const void *start, size_t size);
int ringfence_perm_free(const void *start, size_t size);

/* Hands memory to a new child domain, which gets this right to it. May sleep. */
int ringfence_pd_subdivide(const void *start, size_t size, enum ringfence_right right);
/* Deletes a child domain or a group. May sleep. */
int ringfence_pd_free(int pd);
/* This thread acts for a descendant of the module, until it leaves or the module returns. */
int ringfence_pd_enter(int pd);
int ringfence_pd_leave(void);

/* The domain that the caller acts for; that which called it; that of a confined module. */
int ringfence_pd_self(void);
int ringfence_pd_caller(void);
int ringfence_pd_find(const char *module);

/* Members have a group's rights. Its maker adds them, and they can also leave. All may sleep. */
int ringfence_group_create(void);
int ringfence_group_add(int group, int pd);
int ringfence_group_remove(int group, int pd);

#endif
