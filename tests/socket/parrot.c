// SPDX-License-Identifier: GPL-2.0-only
/*
 * A protocol family whose sockets receive what they send. At unload it also sends itself a
 * datagram, as a client of UDP. Its `fault` happens there, or in a socket's next call.
 */
#include <linux/in.h>
#include <linux/module.h>
#include <net/sock.h>

/* Linux no longer has this family. */
#define PF_PARROT PF_IRDA

enum {
	NONE,
	WRITE_AFTER_FREE,
	RECEIVE_INTO_KERNEL,
	RECEIVE_PAST_BUFFERS,
	ADDRESS_INTO_KERNEL,
	WRITE_AFTER_RELEASE,
	RELEASE_TWICE,
	CHANGE_PROTOCOL,
};

static int fault;
module_param(fault, int, 0644);

struct parrot_sock {
	struct sock sk;
	u32 repeated;
};

static struct proto parrot_proto = {
	.name = "PARROT",
	.owner = THIS_MODULE,
	.obj_size = sizeof(struct parrot_sock),
};

static struct parrot_sock *parrot_of(struct sock *sk)
{
	return container_of(sk, struct parrot_sock, sk);
}

static int parrot_sendmsg(struct socket *socket, struct msghdr *message, size_t size)
{
	struct sk_buff *skb = alloc_skb(size, GFP_KERNEL);
	struct sock *sk = socket->sk;
	int error;

	if (!skb)
		return -ENOMEM;
	lock_sock(sk);
	if (fault == CHANGE_PROTOCOL)
		WRITE_ONCE(sk->sk_prot, NULL);
	parrot_of(sk)->repeated++;
	release_sock(sk);

	error = memcpy_from_msg(skb_put(skb, size), message, size) ?: sock_queue_rcv_skb(sk, skb);
	if (error)
		kfree_skb(skb);
	return error ?: size;
}

static int parrot_recvmsg(struct socket *socket, struct msghdr *message, size_t size, int flags)
{
	struct sk_buff *skb;
	int error;

	skb = skb_recv_datagram(socket->sk, flags, &error);
	if (!skb)
		return error;
	if (size < skb->len)
		message->msg_flags |= MSG_TRUNC;
	else
		size = skb->len;
	error = skb_copy_datagram_msg(skb, 0, message, size);
	skb_free_datagram(socket->sk, skb);
	return error ?: size;
}

static int parrot_release(struct socket *socket)
{
	struct sock *sk = socket->sk;

	sock_orphan(sk);
	socket->sk = NULL;
	skb_queue_purge(&sk->sk_receive_queue);
	sock_put(sk);
	if (fault == WRITE_AFTER_FREE)
		WRITE_ONCE(parrot_of(sk)->repeated, 0);
	return 0;
}

static const struct proto_ops parrot_ops = {
	.family = PF_PARROT,
	.owner = THIS_MODULE,
	.release = parrot_release,
	.sendmsg = parrot_sendmsg,
	.recvmsg = parrot_recvmsg,
	.poll = datagram_poll,
	.bind = sock_no_bind,
	.connect = sock_no_connect,
	.socketpair = sock_no_socketpair,
	.accept = sock_no_accept,
	.getname = sock_no_getname,
	.ioctl = sock_no_ioctl,
	.listen = sock_no_listen,
	.shutdown = sock_no_shutdown,
	.mmap = sock_no_mmap,
};

static int parrot_create(struct net *net, struct socket *socket, int protocol, int kern)
{
	struct sock *sk = sk_alloc(net, PF_PARROT, GFP_KERNEL, &parrot_proto, kern);

	if (!sk)
		return -ENOMEM;
	socket->ops = &parrot_ops;
	sock_init_data(socket, sk);
	return 0;
}

static const struct net_proto_family parrot_family = {
	.family = PF_PARROT,
	.owner = THIS_MODULE,
	.create = parrot_create,
};

static int talk_to_itself(struct socket *socket)
{
	struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
		.sin_port = htons(7),
	};
	struct msghdr request = {}, reply = { .msg_name = &address };
	char said[] = "pieces of eight", heard[sizeof(said)];
	struct kvec from = { said, sizeof(said) };
	struct kvec to[] = { { heard, 8 }, { heard + 8, sizeof(heard) - 8 } };
	int result;

	result = kernel_bind(socket, (void *)&address, sizeof(address)) ?:
		 kernel_connect(socket, (void *)&address, sizeof(address), 0);
	if (!result)
		result = kernel_sendmsg(socket, &request, &from, 1, sizeof(said));
	if (result < 0)
		return result;

	if (fault == RECEIVE_INTO_KERNEL)
		to[1].iov_base = current->comm;
	if (fault == ADDRESS_INTO_KERNEL)
		reply.msg_name = current->comm;
	result = kernel_recvmsg(socket, &reply, to, ARRAY_SIZE(to),
				sizeof(heard) + (fault == RECEIVE_PAST_BUFFERS), 0);
	if (result > 0)
		pr_info("parrot: heard %s\n", heard);
	return result;
}

static int __init parrot_init(void)
{
	int error = proto_register(&parrot_proto, 1);

	if (error)
		return error;
	error = sock_register(&parrot_family);
	if (error)
		proto_unregister(&parrot_proto);
	return error;
}
module_init(parrot_init);

static void __exit parrot_exit(void)
{
	struct socket *socket;
	struct sock *sk;

	if (!sock_create_kern(&init_net, AF_INET, SOCK_DGRAM, 0, &socket)) {
		sk = socket->sk;
		sk->sk_rcvtimeo = 10 * HZ;
		talk_to_itself(socket);
		sock_release(socket);
		if (fault == WRITE_AFTER_RELEASE)
			WRITE_ONCE(sk->sk_rcvtimeo, 0);
		if (fault == RELEASE_TWICE)
			sock_release(socket);
	}
	sock_unregister(PF_PARROT);
	proto_unregister(&parrot_proto);
}
module_exit(parrot_exit);

MODULE_DESCRIPTION("A protocol family that misuses sockets on request");
MODULE_LICENSE("GPL");
