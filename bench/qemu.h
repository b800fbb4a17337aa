/* SPDX-License-Identifier: GPL-2.0-only */
/* The part of QEMU's plugin interface, version 1, that we use. Debian ships no header. */
#ifndef QEMU_H
#define QEMU_H

#include <stddef.h>
#include <stdint.h>

#define QEMU_NO_REGISTERS	0
#define QEMU_ADD		0

struct qemu_plugin_tb;
struct qemu_plugin_insn;

typedef void (*qemu_callback)(unsigned int cpu, void *data);

void qemu_plugin_reset(uint64_t id, void (*callback)(uint64_t));
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id,
					   void (*callback)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_tb_exec_inline(struct qemu_plugin_tb *block, int operation,
					      void *counter, uint64_t amount);
void qemu_plugin_register_vcpu_insn_exec_inline(struct qemu_plugin_insn *insn, int operation,
						void *counter, uint64_t amount);
void qemu_plugin_register_vcpu_insn_exec_cb(struct qemu_plugin_insn *insn, qemu_callback callback,
					    int registers, void *data);

size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *block);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *block, size_t index);
const void *qemu_plugin_insn_data(const struct qemu_plugin_insn *insn);
size_t qemu_plugin_insn_size(const struct qemu_plugin_insn *insn);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *insn);

#endif
