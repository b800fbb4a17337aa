// SPDX-License-Identifier: GPL-2.0-only
/* A disk that answers reads and never writes. Its `fault` happens at the next read, or as named. */
#include <linux/blk-mq.h>
#include <linux/module.h>

enum {
	NONE, STRAY, END_TWICE, USE_AFTER_END, SET_END_IO, PAST_ITS_PART, SHORT_LIST, FREE_TAGS,
	STRAY_AT_LOAD, FAIL_AT_LOAD, STRAY_AT_UNLOAD,
};

static int fault;
module_param(fault, int, 0644);

static struct blk_mq_tag_set set;
static struct gendisk *disk;

static blk_status_t wayward_queue(struct blk_mq_hw_ctx *hctx, const struct blk_mq_queue_data *data)
{
	struct request *rq = data->rq;
	long *part = blk_mq_rq_to_pdu(rq);

	blk_mq_start_request(rq);
	WRITE_ONCE(part[0], 1);
	if (req_op(rq) != REQ_OP_READ)
		return BLK_STS_OK;

	if (fault == STRAY)
		WRITE_ONCE(rq->bio, NULL);
	if (fault == SET_END_IO)
		WRITE_ONCE(rq->end_io, NULL);
	if (fault == PAST_ITS_PART)
		WRITE_ONCE(part[1], 1);
	if (fault == SHORT_LIST)
		blk_rq_map_sg(rq->q, rq, (struct scatterlist *)part);
	if (fault == FREE_TAGS)
		blk_mq_free_tag_set(&set);
	blk_mq_end_request(rq, BLK_STS_OK);
	if (fault == END_TWICE)
		blk_mq_end_request(rq, BLK_STS_OK);
	if (fault == USE_AFTER_END)
		WRITE_ONCE(part[0], 2);
	return BLK_STS_OK;
}

static const struct blk_mq_ops queue_ops = { .queue_rq = wayward_queue };
static const struct block_device_operations disk_ops = { .owner = THIS_MODULE };

static int __init wayward_init(void)
{
	struct queue_limits limits = {};
	int error;

	set.ops = &queue_ops;
	set.nr_hw_queues = 1;
	set.queue_depth = 16;
	set.numa_node = NUMA_NO_NODE;
	set.cmd_size = sizeof(long);
	error = blk_mq_alloc_tag_set(&set);
	if (error)
		return error;
	disk = blk_mq_alloc_disk(&set, &limits, NULL);
	error = PTR_ERR_OR_ZERO(disk);
	if (error)
		goto free_tags;
	strscpy(disk->disk_name, "wayward");
	disk->fops = &disk_ops;
	disk->flags = GENHD_FL_NO_PART;
	set_capacity(disk, 2048);
	error = add_disk(disk);
	if (fault == STRAY_AT_LOAD)
		WRITE_ONCE(disk->fops, NULL);
	if (!error)
		return fault == FAIL_AT_LOAD ? -ENODEV : 0;
	put_disk(disk);
free_tags:
	blk_mq_free_tag_set(&set);
	return error;
}
module_init(wayward_init);

static void __exit wayward_exit(void)
{
	if (fault == STRAY_AT_UNLOAD)
		WRITE_ONCE(disk->fops, NULL);
	del_gendisk(disk);
	put_disk(disk);
	blk_mq_free_tag_set(&set);
}
module_exit(wayward_exit);

MODULE_DESCRIPTION("Breaks the block layer's rules on request");
MODULE_LICENSE("GPL");
