// SPDX-License-Identifier: GPL-2.0-only
/* Congestion control that closes the window, by which the kernel divides, in mid-stream. */
#include <linux/module.h>
#include <net/tcp.h>

static void reckless_avoid(struct sock *sk, u32 ack, u32 acked)
{
	if (tcp_sk(sk)->bytes_acked > 50000)
		tcp_sk(sk)->snd_cwnd = 0;
	else
		tcp_reno_cong_avoid(sk, ack, acked);
}

static struct tcp_congestion_ops reckless = {
	.name = "reckless",
	.owner = THIS_MODULE,
	.ssthresh = tcp_reno_ssthresh,
	.undo_cwnd = tcp_reno_undo_cwnd,
	.cong_avoid = reckless_avoid,
};

static int __init reckless_init(void)
{
	return tcp_register_congestion_control(&reckless);
}
module_init(reckless_init);

static void __exit reckless_exit(void)
{
	tcp_unregister_congestion_control(&reckless);
}
module_exit(reckless_exit);

MODULE_DESCRIPTION("Faulty congestion control");
MODULE_LICENSE("GPL");
