// SPDX-License-Identifier: GPL-2.0-only
/* Finds what the runtime needs, and the kernel does not export. */
#include "compat.h"

#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/static_call.h>

/* Its ENDBR is sealed, so only a static call reaches it. */
void *rf_find_function(const char *name)
{
	struct kprobe probe = { .symbol_name = name, .flags = KPROBE_FLAG_DISABLED };
	void *function;

	if (register_kprobe(&probe)) {
		pr_err("cannot find %s(): the kernel must allow kprobes\n", name);
		return NULL;
	}
	function = probe.addr;
	unregister_kprobe(&probe);
	return function;
}

#if RF_FINDS_IRQ_STACK
/* The per-CPU address of the pointer to the top of the interrupt stack. Gates read it. */
unsigned long rf_irq_stack __ro_after_init;
EXPORT_SYMBOL(rf_irq_stack);

DEFINE_STATIC_CALL_RET0(rf_lookup_name, kallsyms_lookup_name);

int __init rf_lookup_init(void)
{
	typeof(&kallsyms_lookup_name) function = rf_find_function("kallsyms_lookup_name");

	if (!function)
		return -ENOENT;
	static_call_update(rf_lookup_name, function);
	rf_irq_stack = static_call(rf_lookup_name)("hardirq_stack_ptr");
	if (!rf_irq_stack) {
		pr_err("cannot find the interrupt stack: the kernel needs CONFIG_KALLSYMS_ALL\n");
		return -ENOENT;
	}
	return 0;
}
#else
int __init rf_lookup_init(void)
{
	return 0;
}
#endif
