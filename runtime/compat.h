/* SPDX-License-Identifier: GPL-2.0-only */
/* What differs between the kernels that the runtime is built for: 6.1 and 6.12. */
#ifndef RINGFENCE_COMPAT_H
#define RINGFENCE_COMPAT_H

#include "ringfence.h"

#include <linux/version.h>

#define RF_BEFORE_6(minor) (LINUX_VERSION_MAJOR == 6 && LINUX_VERSION_PATCHLEVEL < (minor))

#if RF_BEFORE_6(12)
#include <asm/unaligned.h>
#else
#include <linux/unaligned.h>
#endif

/* The kernel exports the top of the interrupt stack only as a part of pcpu_hot. */
#define RF_FINDS_IRQ_STACK RF_BEFORE_6(2)

#if RF_BEFORE_6(2)
#define rf_preempt_count __preempt_count
#else
#define rf_preempt_count pcpu_hot.preempt_count
#endif

/* Older kernels export only seq_buf_printf(). */
#if RF_BEFORE_6(12)
#define seq_buf_puts(buffer, text) seq_buf_printf(buffer, "%s", text)
#define seq_buf_putc(buffer, byte) seq_buf_printf(buffer, "%c", byte)
#endif

#ifdef for_class_mod_mem_type

/* In the part of a module's data that outlasts its init function. */
static inline bool rf_in_lasting_data(const struct module *mod, unsigned long start,
				      unsigned long size)
{
	for_class_mod_mem_type(type, core_data)
		if (rf_within(start, size, (unsigned long)mod->mem[type].base, mod->mem[type].size))
			return true;
	return false;
}

static inline bool rf_in_constants(const struct module *mod, unsigned long at)
{
	return within_module_mem_type(at, mod, MOD_RODATA) ||
	       within_module_mem_type(at, mod, MOD_INIT_RODATA);
}

static inline bool rf_is_ro_after_init(const struct module *mod, unsigned long at)
{
	return within_module_mem_type(at, mod, MOD_RO_AFTER_INIT);
}

#else

/* A layout is code, then constants, then variables. */
static inline bool rf_after_code(const struct module_layout *layout, unsigned int end,
				 unsigned long start, unsigned long size)
{
	return rf_within(start, size, (unsigned long)layout->base + layout->text_size,
			 end - layout->text_size);
}

static inline bool rf_in_lasting_data(const struct module *mod, unsigned long start,
				      unsigned long size)
{
	return rf_after_code(&mod->core_layout, mod->core_layout.size, start, size);
}

static inline bool rf_in_constants(const struct module *mod, unsigned long at)
{
	return rf_after_code(&mod->core_layout, mod->core_layout.ro_size, at, 1) ||
	       rf_after_code(&mod->init_layout, mod->init_layout.ro_size, at, 1);
}

static inline bool rf_is_ro_after_init(const struct module *mod, unsigned long at)
{
	return rf_after_code(&mod->core_layout, mod->core_layout.ro_after_init_size, at, 1);
}

#endif

/* A list of requests was once only a pointer to its first. */
#define rf_first_request(batch) (*(struct request **)&(batch)->req_list)

#endif
