// SPDX-License-Identifier: GPL-2.0-only
/*
 * A QEMU plugin that counts the instructions of a guest with one CPU, by address.
 *
 * At the end of each round (see mark.h) it appends to the file that `out=` names
 *
 *	ADDRESS COST CALLEE_COST	for each address that ran
 *	end
 *
 * All of user space has the address 0. Costs are in 32nds of an instruction,
 * because a `rep` instruction counts once, plus once for every 32 bytes.
 * CALLEE_COST is what ran inside the direct calls that a module made there.
 * The start of the very first round may be missing.
 */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "crossing/mark.h"
#include "qemu.h"

#define INSTRUCTION	32
#define KERNEL_START	0xffff800000000000
#define MODULES_START	0xffffffffc0000000
#define CALL_LENGTH	5
#define BUCKETS		(1 << 20)

struct counts {
	uint64_t cost;
	/* Of the calls made here that returned without having been interrupted. */
	uint64_t returns, callee_cost;
	/* The values of `total` and `interrupts` at a call that has not returned. */
	uint64_t called_at, interrupts_at;
};

struct site {
	uint64_t address;
	bool is_call;
	struct counts counts;
	struct site *next;
};

/* A string instruction with a `rep` prefix. */
struct string {
	struct site *site;
	unsigned int element_size;
};

int qemu_plugin_version = 1;

static struct site *buckets[BUCKETS];
static uint64_t total, blocks, interrupts;
static FILE *out;

static void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		abort();
	return memory;
}

static struct site *site_at(uint64_t address)
{
	struct site **link;

	if (address < KERNEL_START)
		address = 0;
	for (link = &buckets[address % BUCKETS]; *link; link = &(*link)->next)
		if ((*link)->address == address)
			return *link;
	*link = allocate(sizeof(**link));
	(*link)->address = address;
	return *link;
}

static void on_start(unsigned int cpu, void *unused)
{
	for (size_t bucket = 0; bucket < BUCKETS; bucket++)
		for (struct site *site = buckets[bucket]; site; site = site->next)
			site->counts = (struct counts){ 0 };
}

static void print_site(const struct site *site)
{
	const struct counts *counts = &site->counts;
	uint64_t callee_cost = 0;

	/* A call that was interrupted is taken to have cost what the others did. */
	if (counts->returns)
		callee_cost = counts->callee_cost * (counts->cost / INSTRUCTION) / counts->returns;
	if (counts->cost)
		fprintf(out, "%" PRIx64 " %" PRIu64 " %" PRIu64 "\n", site->address, counts->cost,
			callee_cost);
}

static void on_stop(unsigned int cpu, void *unused)
{
	for (size_t bucket = 0; bucket < BUCKETS; bucket++)
		for (struct site *site = buckets[bucket]; site; site = site->next)
			print_site(site);
	if (fputs("end\n", out) == EOF || fflush(out))
		abort();
}

/* QEMU runs each repetition as a block of its own, and one more to find the count at zero. */
static void on_string(unsigned int cpu, void *data)
{
	static const struct site *last_site;
	static uint64_t last_block;
	const struct string *string = data;
	bool repeating = last_site == string->site && blocks == last_block + 1;
	unsigned int cost = repeating ? string->element_size : INSTRUCTION;

	string->site->counts.cost += cost;
	total += cost;
	last_site = string->site;
	last_block = blocks;
}

static void on_call(unsigned int cpu, void *data)
{
	struct counts *counts = data;

	counts->called_at = total;
	counts->interrupts_at = interrupts;
}

static void on_return(unsigned int cpu, void *data)
{
	struct counts *counts = data;

	if (counts->called_at && counts->interrupts_at == interrupts) {
		/* Callbacks run before their instruction is counted, so this includes the call. */
		counts->callee_cost += total - counts->called_at - INSTRUCTION;
		counts->returns++;
	}
	counts->called_at = 0;
}

/* The size of the elements of a repeated string instruction; 0 for any other. */
static unsigned int element_size(const uint8_t *bytes, size_t length)
{
	uint8_t opcode = bytes[length - 1];
	bool repeated = false, narrow = false, wide = false;

	for (size_t i = 0; i < length - 1; i++) {
		if (bytes[i] == 0xf2 || bytes[i] == 0xf3)
			repeated = true;
		else if (bytes[i] == 0x66)
			narrow = true;
		else if ((bytes[i] & 0xf0) == 0x40)
			wide = bytes[i] & 8;
		else
			return 0;
	}
	/* ins and outs; movs and cmps; stos, lods and scas. */
	if (!repeated || !((opcode >= 0x6c && opcode <= 0x6f) || (opcode >= 0xa4 && opcode <= 0xa7) ||
			   (opcode >= 0xaa && opcode <= 0xaf)))
		return 0;
	return !(opcode & 1) ? 1 : wide ? 8 : narrow ? 2 : 4;
}

static bool is_mark(const uint8_t *bytes, size_t length, uint32_t which)
{
	return length == 5 && bytes[0] == 0xb8 && !memcmp(bytes + 1, &which, 4);
}

static void call_before(struct qemu_plugin_insn *insn, qemu_callback callback, void *data)
{
	qemu_plugin_register_vcpu_insn_exec_cb(insn, callback, QEMU_NO_REGISTERS, data);
}

static void add_before(struct qemu_plugin_insn *insn, uint64_t *counter, uint64_t amount)
{
	qemu_plugin_register_vcpu_insn_exec_inline(insn, QEMU_ADD, counter, amount);
}

static void instrument(struct qemu_plugin_insn *insn)
{
	const uint8_t *bytes = qemu_plugin_insn_data(insn);
	size_t length = qemu_plugin_insn_size(insn);
	struct site *site = site_at(qemu_plugin_insn_vaddr(insn));
	unsigned int size = length ? element_size(bytes, length) : 0;

	if (site->address >= MODULES_START) {
		struct site *before = site_at(site->address - CALL_LENGTH);

		if (before->is_call)
			call_before(insn, on_return, &before->counts);
		site->is_call = length == CALL_LENGTH && bytes[0] == 0xe8;
		if (site->is_call)
			call_before(insn, on_call, &site->counts);
	}

	if (is_mark(bytes, length, MARK_START)) {
		call_before(insn, on_start, NULL);
	} else if (is_mark(bytes, length, MARK_STOP)) {
		call_before(insn, on_stop, NULL);
	} else if (size) {
		struct string *string = allocate(sizeof(*string));

		*string = (struct string){ site, size };
		call_before(insn, on_string, string);
	} else {
		add_before(insn, &site->counts.cost, INSTRUCTION);
		add_before(insn, &total, INSTRUCTION);
		/* iretq */
		if (length == 2 && !memcmp(bytes, "\x48\xcf", 2))
			add_before(insn, &interrupts, 1);
	}
}

static void on_translation(uint64_t id, struct qemu_plugin_tb *block)
{
	qemu_plugin_register_vcpu_tb_exec_inline(block, QEMU_ADD, &blocks, 1);
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++)
		instrument(qemu_plugin_tb_get_insn(block, i));
}

static void on_reset(uint64_t id)
{
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
}

/* Counting slows a guest down, so it begins only when the first round is near. */
static void on_early_translation(uint64_t id, struct qemu_plugin_tb *block)
{
	for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); i++) {
		struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(block, i);

		/* A reset discards all translated code, and our callbacks. */
		if (is_mark(qemu_plugin_insn_data(insn), qemu_plugin_insn_size(insn), MARK_START))
			qemu_plugin_reset(id, on_reset);
	}
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
	if (argc != 1 || strncmp(argv[0], "out=", 4)) {
		fputs("the counting plugin takes one argument, out=FILE\n", stderr);
		return -1;
	}
	out = fopen(argv[0] + 4, "w");
	if (!out) {
		perror(argv[0]);
		return -1;
	}
	qemu_plugin_register_vcpu_tb_trans_cb(id, on_early_translation);
	return 0;
}
