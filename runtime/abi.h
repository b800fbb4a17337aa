/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a confined module's gates share with the runtime. The linker takes its
 * constants and offsets from this file, so it holds only decimal defines and
 * structs with one plain field to a line.
 */
#ifndef RINGFENCE_ABI_H
#define RINGFENCE_ABI_H

#include <linux/types.h>

#define RF_ABI 1

#define RF_MAX_LOCKS 8
#define RF_MAX_PASSES 4
#define RF_MAX_LOANS 10
#define RF_MAX_HOPS 3
#define RF_MAX_CLASSES 256
#define RF_SAVED_REGISTERS 6

/* The word of a task's stack, above the end marker, that names its newest frame. */
#define RF_CHAIN_WORD 1

/*
 * What a check of the stack leaves spare: 1,024 bytes for functions that do not ask, and the
 * rest for the kernel functions that they call, and for a report.
 */
#define RF_HEADROOM 4096

/* Entry stubs and their slots are equally far apart. */
#define RF_STUB_SIZE 32

/* A handle of class C may be cached at ((u32)handle * FACTOR >> SHIFT) + C. */
#define RF_CACHE_FACTOR 1640531527
#define RF_CACHE_SHIFT 22
#define RF_CACHE_SLOTS 1280

/* A brief class has a table of its own, and this is the shift for that. */
#define RF_BRIEF_SHIFT 18

/* Eight for each shadow code. */
#define RF_RUNS 2048

/* The object lies in the module's memory, and is sealed while the kernel uses it. */
#define RF_CLASS_EMBEDDED 1
/* ... and may lie on a stack, because contracts restore it in time. */
#define RF_CLASS_STACK 2
/* Lent to the module's circle, not to the module alone. */
#define RF_CLASS_SHARED 4
/* A page, which the runtime keeps a reference to while it is lent. */
#define RF_CLASS_PAGE 8
/* A stopped module that holds one cannot be unloaded. */
#define RF_CLASS_ANCHOR 16
/* Given and taken so often that it has a table of its own. */
#define RF_CLASS_BRIEF 32
/* It is looked for along paths even where a contract says that it must be held. */
#define RF_CLASS_REACHED 64
/* It may lie in the module's own memory, with guards. */
#define RF_CLASS_OWN 128
/* Its fields are lent to the calls that it is present in. */
#define RF_CLASS_PASSING 256
/* A hook claims it. It is an object in a slab, a folio, or the memory of a folio. */
#define RF_CLASS_SLAB 2048
#define RF_CLASS_FOLIO 4096
#define RF_CLASS_CONTENTS 8192
/* Its fields are lent in whichever task is running. */
#define RF_CLASS_CURRENT 16384
/* Lent to the circle if the module is a library, and otherwise to the module alone. */
#define RF_CLASS_EXPORTED 32768
/* It is a device's, and so is lent to the driver's libraries too. */
#define RF_CLASS_RESOURCE 65536
/* Any module may pass one that another holds. */
#define RF_CLASS_PUBLIC 131072
/* A hook claims it. It is an allocation, and what follows its struct is lent. */
#define RF_CLASS_TAIL 262144
/* Each party holds it, and has rights to it, apart from the others. */
#define RF_CLASS_JOINT 1024

/* The import is another module's, which must be confined too. */
#define RF_IMPORT_PEER 1
/* The module's profile denies it. */
#define RF_IMPORT_DENIED 2

#define RF_RANGE_PORT 0
#define RF_RANGE_PHYSICAL 1
#define RF_RANGE_PERCPU 2
#define RF_RANGE_IRQ 3
/* What a module whose loads are checked may read: per-CPU offsets, and offsets in `current`. */
#define RF_RANGE_SEEN_PERCPU 8
#define RF_RANGE_SEEN_TASK 9

struct list_head;
struct rf_class;
struct rf_domain;
struct rf_frame;

/* A compiled contract block. It returns zero if it was stopped. */
typedef unsigned long (*rf_hook_t)(unsigned long object, unsigned long detail);
typedef void (*rf_release_t)(unsigned long lock, unsigned long extra);
typedef void (*rf_landing_t)(struct rf_frame *frame);

struct rf_span {
	unsigned long start;
	unsigned long size;
};

/* One function that can be entered. Its stub jumps to the gate with the slot in %r10. */
struct rf_slot {
	unsigned long gate;
	unsigned long body;
	/* The gate for calls from related modules. */
	unsigned long peer;
	unsigned long __percpu *count;
};

/* One use to which the kernel puts a function pointer. */
struct rf_role {
	const char *name;
	/* Of the pointer, in its table. */
	unsigned long offset;
	/* Zero if no contract covers the use. */
	unsigned long gate;
	/* Kernel functions that may stand here; ends with zero. */
	const unsigned long *accepted;
};

struct rf_import {
	const char *name;
	/* Zero for a function that is reached through a kernel object. */
	unsigned long address;
	unsigned long gate;
	unsigned long flags;
	/* For another module's function; the runtime fills this in. */
	struct rf_slot *slot;
};

/* A kernel function that the gates call, and that the module's licence does not let it import. */
struct rf_proxy {
	const char *name;
	/* The runtime fills this in. */
	unsigned long address;
};

/* A slot in the table of a brief class. */
struct rf_brief {
	unsigned long address;
	unsigned long start;
	/* Of the domain that it was given to. */
	struct rf_class *class;
	u32 size;
	/* How many objects with this hash are in the general table. */
	u32 displaced;
};

/* A pointer in an object, with one of three checks for its value. */
struct rf_guard {
	unsigned long offset;
	const struct rf_role *role;
	struct rf_class *class;
	rf_hook_t hook;
};

/* From one object, through the pointers at some offsets, to an offset in the last. */
struct rf_path {
	/* Zero for the current task. */
	struct rf_class *root;
	unsigned long is_part;
	unsigned long hop_count;
	unsigned long hops[RF_MAX_HOPS];
	unsigned long offset;
};

/* One kind of object that crosses the border. */
struct rf_class {
	const char *name;
	unsigned long size;
	unsigned long flags;
	/* The fields that are lent, in order. */
	const struct rf_span *fields;
	unsigned long field_count;
	const struct rf_guard *guards;
	unsigned long guard_count;
	/* Those that are parts come first. */
	const struct rf_path *paths;
	unsigned long path_count;
	rf_hook_t claim;
	rf_hook_t valid;
	rf_hook_t idle;
	rf_hook_t stop;
	rf_hook_t drain;
	rf_hook_t called;
	rf_hook_t undo;
	/* Gives the end of the readable range, reached from the object, that an address lies in. */
	rf_hook_t finds;
	/* The runtime fills in the rest. */
	struct rf_domain *domain;
	unsigned long *cache;
	/* The shadow of the granules from the first lent field to the last. */
	u8 *pattern;
	/* Where that would lie for an object at address zero. */
	u8 *pattern_origin;
	unsigned long pattern_size;
	/* The shadow of eight granules that are wholly lent. */
	unsigned long word;
	struct rf_brief *brief;
	/* Its objects, if paths start from them and the domain does not list them. */
	struct list_head *roots;
	/* An object that comes with this much memory goes to the general table. */
	unsigned long brief_limit;
	u16 type;
	u16 party;
	u8 listed;
	u8 owns_brief;
};

/* A contract that runs on each element of a table when the module loads. */
struct rf_survey {
	rf_hook_t hook;
	unsigned long start;
	unsigned long count;
	unsigned long stride;
};

struct rf_tag_site {
	u32 offset;
	u16 width;
	u16 group;
};

struct rf_origin {
	u32 offset;
	u32 original;
};

/* The descriptor, which the symbol __rf_descriptor names. The module cannot write it. */
struct rf_module {
	unsigned long abi;
	struct rf_span text;
	struct rf_span gates;
	unsigned long stubs;
	/* Entries first, then exports. */
	struct rf_slot *slots;
	unsigned long entry_count;
	unsigned long slot_count;
	/* The gate of an entry that no contract has given a role. */
	unsigned long unbound;
	const struct rf_role *roles;
	unsigned long role_count;
	struct rf_import *imports;
	unsigned long import_count;
	struct rf_proxy *proxies;
	unsigned long proxy_count;
	struct rf_class *classes;
	unsigned long class_count;
	const struct rf_survey *surveys;
	unsigned long survey_count;
	const struct rf_span *writable;
	unsigned long writable_count;
	const struct rf_tag_site *tags;
	unsigned long tag_count;
	const struct rf_origin *origins;
	unsigned long origin_count;
	/* A byte for each check, which sets it; empty unless coverage was asked for. */
	struct rf_span coverage;
	/* Whether its loads are checked. */
	unsigned long reads;
	/* Offsets in structs that the kernel's headers keep private. */
	unsigned long slab_cache;
	unsigned long cache_name;
	/* The runtime fills in the rest. */
	struct rf_domain *domain;
	unsigned long shadow;
	/* The shadow of eight granules that are wholly its own. */
	unsigned long own_word;
	/* One for each import, then one for each slot. */
	unsigned long __percpu *counts;
	unsigned long running;
	/* By shadow code and byte: how many bytes from there the module may write. */
	u8 runs[RF_RUNS];
	unsigned long cache[RF_CACHE_SLOTS];
};

/* Where a stopped call resumes: it sets the stack pointer from the frame. */
struct rf_gate {
	struct rf_module *module;
	rf_landing_t landing;
};

struct rf_lock {
	rf_release_t release;
	unsigned long lock;
	unsigned long extra;
};

struct rf_loan {
	unsigned long start;
	u32 size;
	/* Good only for what the calling module may write itself. */
	u16 delegated;
	/* For an object that is present, and is no loan: its class, counted from one. */
	u16 class;
};

/* A right that the supervisor keeps for one call. */
struct rf_pass {
	unsigned long start;
	u32 pd;
	u16 size;
	u16 right;
};

/* One call into a module. It ends where the gate's return address begins. */
struct rf_frame {
	struct rf_frame *outer;
	const struct rf_gate *gate;
	const struct rf_slot *slot;
	unsigned long flags;
	/* The task's curr_ret_stack and curr_ret_depth. */
	unsigned long graph;
	u32 preempt;
	u16 lock_count;
	u8 loan_count;
	u8 pass_count;
	struct rf_lock locks[RF_MAX_LOCKS];
	struct rf_loan loans[RF_MAX_LOANS];
	struct rf_pass passes[RF_MAX_PASSES];
	unsigned long saved[RF_SAVED_REGISTERS];
};

#endif
