/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the supervisor's files share. Modules name a domain by a number that is its principal and
 * a generation. A principal that was looked up stays so under RCU or the domains' mutex.
 */
#ifndef RINGFENCE_SUPERVISOR_PRIVATE_H
#define RINGFENCE_SUPERVISOR_PRIVATE_H

#include "rights.h"
#include "ringfence_supervisor.h"

/* tree.c; those from rf_tree_make() on need the domains' mutex */
int rf_tree_number(unsigned int principal);
int rf_tree_find(int number);
unsigned long *rf_tree_stands_for(unsigned int principal);
bool rf_tree_descends(unsigned int principal, unsigned int ancestor);
int rf_tree_make(unsigned int parent, bool group);
int rf_tree_free(unsigned int actor, unsigned int principal);
int rf_tree_enrol(unsigned int actor, unsigned int group, unsigned int member, bool joins);

/* policy.c */
enum rf_verb { RF_PROTECT, RF_ALLOCATE, RF_RELEASE, RF_SUBDIVIDE };

struct rf_request {
	enum rf_verb verb;
	unsigned int actor, target;
	enum ringfence_right right;
};

int rf_supervise(struct rf_request request, unsigned long start, unsigned long size);
int rf_subdivide(unsigned int actor, unsigned long start, unsigned long size,
		 enum ringfence_right right);

/* pass.c */
int rf_actor_in(const struct rf_frame *frame);
int rf_pass_enter(int number);
int rf_pass_stack(struct rf_request request, unsigned long start, unsigned long size);

/* api.c; gates call these in place of the functions of the public header */
int rf_mprot(unsigned long start, size_t size, enum ringfence_right right);
int rf_mprot_export(unsigned long start, size_t size, enum ringfence_right right, int pd);
int rf_perm_alloc(unsigned long start, size_t size);
int rf_perm_free(unsigned long start, size_t size);
int rf_pd_subdivide(unsigned long start, size_t size, enum ringfence_right right);
int rf_pd_free(int pd);
int rf_pd_enter(int pd);
int rf_pd_leave(void);
int rf_pd_self(void);
int rf_pd_caller(void);
int rf_pd_find(const char *module);
int rf_group_create(void);
int rf_group_add(int group, int pd);
int rf_group_remove(int group, int pd);

#endif
