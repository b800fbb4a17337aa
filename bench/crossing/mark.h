/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Instructions that do nothing useful, and that the counting plugin knows by their
 * bytes. It counts what runs between a start and a stop: one round.
 */
#ifndef MARK_H
#define MARK_H

#define MARK_START	0x52460001
#define MARK_STOP	0x52460002

/* Not a nop, which the rewriter would drop. */
#define mark(which)	({ asm volatile("movl %0, %%eax" : : "i" (which) : "eax", "memory"); })

#endif
