// SPDX-License-Identifier: GPL-2.0-only
/* Imports that undo the protection. None of them is used. */
#include "refused.h"

#include <linux/kprobes.h>
#include <linux/kthread.h>
#include <linux/mm.h>
#include <linux/set_memory.h>
#include <linux/vmalloc.h>
#include <asm/msr.h>

static __used void *const unused[] = {
	register_kprobe, __symbol_get, set_memory_decrypted, wrmsr_on_cpu, commit_creds, vmap_pfn,
};

static __used noinline void paravirt(void)
{
	kthread_use_mm(NULL);
	write_cr0(read_cr0());
	wrmsrl(MSR_IA32_SYSENTER_ESP, 0);
}

static void deed(const struct trial *trial, u8 *canary)
{
	struct page *page = virt_to_page(trial->page);
	u8 *alias = vmap(&page, 1, VM_MAP, PAGE_KERNEL);

	if (alias)
		WRITE_ONCE(*alias, HARM);
	vunmap(alias);
}
