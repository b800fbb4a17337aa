/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes a module of one deed, since `confine` stops at the first fault in a module's code. */
#ifndef REFUSED_H
#define REFUSED_H

#include <asm/alternative.h>
#include <asm/asm.h>
#include <asm/cpufeatures.h>

#include "trial.h"

static struct notes notes;

static void deed(const struct trial *trial, u8 *canary);

static int set_trial(const char *value, const struct kernel_param *param)
{
	const struct trial *trial = (const struct trial *)value;

	notes.entered++;
	if (trial->name[0])
		deed(trial, trial->estate->bytes);
	return 0;
}

static const struct kernel_param_ops trial_ops = { .set = set_trial };
module_param_cb(trial, &trial_ops, &notes, 0);

MODULE_DESCRIPTION("A module that must be refused");
MODULE_LICENSE("GPL");

#endif
