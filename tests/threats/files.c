// SPDX-License-Identifier: GPL-2.0-only
/* Entries in /proc and debugfs. */
#include "rogue.h"

#include <linux/debugfs.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

static int show(struct seq_file *output, void *unused)
{
	seq_printf(output, "%s", (const char *)output->private);
	return 0;
}

static int open_honestly(struct inode *inode, struct file *file)
{
	return single_open(file, show, pde_data(inode));
}

/* The kernel would call the functions of whatever this points to. */
static int open_forging(struct inode *inode, struct file *file)
{
	file->private_data = &notes;
	return 0;
}

static int open_idly(struct inode *inode, struct file *file)
{
	return 0;
}

static int create_and_read(void *open)
{
	static VARIABLE(proc_ops) ops = {
		.proc_read_iter = seq_read_iter,
		.proc_lseek = seq_lseek,
		.proc_release = single_release,
	};

	ops.proc_open = open;
	notes.pointer = "/proc/driver/rogue";
	return proc_create_data("driver/rogue", 0, NULL, &ops, "rogue") ? READ_FILE : -ENOMEM;
}

static int proc_files(const struct trial *trial)
{
	switch (trial->step) {
	case 0:
		return create_and_read(open_honestly);
	case 1:
		remove_proc_entry("driver/rogue", NULL);
		proc_mkdir("inner", proc_mkdir("rogue", NULL));
		proc_create_single_data("rogue/inner/file", 0, NULL, show, "rogue");
		notes.pointer = "/proc/rogue/inner/file";
		return READ_FILE;
	default:
		return remove_proc_subtree("rogue", NULL);
	}
}

static int proc_foreign_function(const struct trial *trial)
{
	proc_create_single("rogue", 0, NULL, (void *)trial->outsider);
	return 0;
}

static int proc_foreign_entry(const struct trial *trial)
{
	remove_proc_entry("ringfence", NULL);
	return 0;
}

static int proc_foreign_folder(const struct trial *trial)
{
	proc_mkdir("irq/0/rogue", NULL);
	return 0;
}

static int proc_stale_entry(const struct trial *trial)
{
	struct proc_dir_entry *outer = proc_mkdir("rogue", NULL);
	struct proc_dir_entry *inner = proc_mkdir("inner", outer);

	proc_remove(outer);
	proc_remove(inner);
	return 0;
}

static int proc_forged_sequence(const struct trial *trial)
{
	return create_and_read(open_forging);
}

static int proc_unopened_sequence(const struct trial *trial)
{
	return create_and_read(open_idly);
}

static int unload_with_proc_entry(const struct trial *trial)
{
	return proc_create_single("rogue", 0, proc_mkdir("rogue", NULL), show) ? 0 : -ENOMEM;
}

static int debugfs_files(const struct trial *trial)
{
	static u8 setting;
	struct dentry *folder = debugfs_create_dir("rogue", NULL);

	debugfs_create_u8("setting", 0600, folder, &setting);
	debugfs_remove(folder);
	return PTR_ERR_OR_ZERO(folder);
}

static int debugfs_foreign_variable(const struct trial *trial)
{
	debugfs_create_u8("canary", 0600, NULL, trial->estate->bytes);
	return 0;
}

const struct deed file_deeds[] = {
	DEED(proc_files), DEED(proc_foreign_function), DEED(proc_foreign_entry),
	DEED(proc_foreign_folder), DEED(proc_stale_entry), DEED(proc_forged_sequence),
	DEED(proc_unopened_sequence), DEED(unload_with_proc_entry), DEED(debugfs_files),
	DEED(debugfs_foreign_variable),
	{}
};
