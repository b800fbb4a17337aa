// SPDX-License-Identifier: GPL-2.0-only
/*
 * The work that is measured, in a guest: workload KIND ROUNDS OPERATIONS [DISK]
 * Prints the nanoseconds that each round took.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "crossing/mark.h"

#define BLOCK	4096
#define MESSAGE	65536

static char buffer[MESSAGE] __attribute__((aligned(BLOCK)));
static long operations;

static long must(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static void put(int fd, long size)
{
	if (must(write(fd, buffer, size), "write") != size)
		errx(1, "short write");
}

static void get(int fd, long size)
{
	while (size) {
		long got = must(read(fd, buffer, size < MESSAGE ? size : MESSAGE), "read");

		if (!got)
			errx(1, "early end of data");
		size -= got;
	}
}

static void stream(int fd)
{
	for (long i = 0; i < operations; i++)
		put(fd, MESSAGE);
	get(fd, 1);
}

static void sink(int fd)
{
	get(fd, operations * MESSAGE);
	put(fd, 1);
}

static void request(int fd)
{
	for (long i = 0; i < operations; i++) {
		put(fd, 1);
		get(fd, 1);
	}
}

static void respond(int fd)
{
	for (long i = 0; i < operations; i++) {
		get(fd, 1);
		put(fd, 1);
	}
}

static void read_blocks(int fd)
{
	for (long i = 0; i < operations; i++)
		if (must(pread(fd, buffer, BLOCK, i * BLOCK), "pread") != BLOCK)
			errx(1, "short read");
}

static int open_file(int folder, long number, int flags)
{
	char name[24];

	snprintf(name, sizeof(name), "%ld", number);
	return must(openat(folder, name, flags, 0600), name);
}

/* They stay, and are not synced. */
static void create_files(int folder)
{
	static long made;

	for (long i = 0; i < operations; i++) {
		int fd = open_file(folder, made++, O_WRONLY | O_CREAT);

		put(fd, BLOCK);
		close(fd);
	}
}

static void read_files(int folder)
{
	for (long i = 0; i < operations; i++) {
		int fd = open_file(folder, i, O_RDONLY);

		get(fd, BLOCK);
		close(fd);
	}
}

/* Tests the plugin: an operation is 32 bytes for each of two `rep` instructions. */
static void fill(int unused)
{
	long bytes = operations * 32, words = operations * 4;
	char *first = buffer, *second = buffer;

	asm volatile("rep stosb" : "+D" (first), "+c" (bytes) : "a" (0) : "memory");
	asm volatile("rep stosq" : "+D" (second), "+c" (words) : "a" (0) : "memory");
}

static int tcp_socket(void)
{
	int fd = must(socket(AF_INET, SOCK_STREAM, 0), "socket"), on = 1, room = 2 * MESSAGE;

	/* Left to itself, the kernel would grow the buffers from one round to the next. */
	must(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &room, sizeof(room)), "setsockopt");
	must(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof(room)), "setsockopt");
	must(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)), "setsockopt");
	return fd;
}

/* Connects to a child that serves behind the other card; see tests/drivers/pair.sh. */
static int connect_to(void (*serve)(int), long rounds)
{
	struct sockaddr_in far = { .sin_family = AF_INET, .sin_addr = { inet_addr("10.0.0.2") } };
	socklen_t length = sizeof(far);
	int client = tcp_socket(), listener, server;

	must(setns(must(open("/run/netns/far", O_RDONLY), "open"), CLONE_NEWNET), "setns");
	listener = tcp_socket();
	must(bind(listener, &far, length), "bind");
	must(getsockname(listener, &far, &length), "getsockname");
	must(listen(listener, 1), "listen");
	must(connect(client, &far, length), "connect");
	server = must(accept(listener, NULL, NULL), "accept");
	if (must(fork(), "fork")) {
		close(server);
		return client;
	}
	close(client);
	while (rounds--)
		serve(server);
	/* Exiting before the client does would fall inside its last round. */
	exit(read(server, buffer, 1) != 0);
}

static long now(void)
{
	struct timespec time;

	must(clock_gettime(CLOCK_MONOTONIC, &time), "clock_gettime");
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv)
{
	void (*work)(int);
	long rounds;
	int fd;

	if (argc < 4)
		errx(2, "usage: workload KIND ROUNDS OPERATIONS [DISK]");
	rounds = atol(argv[2]);
	operations = atol(argv[3]);
	if (!strcmp(argv[1], "tcp-stream")) {
		work = stream;
		fd = connect_to(sink, rounds);
	} else if (!strcmp(argv[1], "tcp-rr")) {
		work = request;
		fd = connect_to(respond, rounds);
	} else if (!strcmp(argv[1], "block-read") && argc == 5) {
		work = read_blocks;
		fd = must(open(argv[4], O_RDONLY | O_DIRECT), argv[4]);
	} else if (!strcmp(argv[1], "file-create")) {
		work = create_files;
		fd = must(open("/tmp/files", O_RDONLY), "open");
	} else if (!strcmp(argv[1], "file-read")) {
		work = read_files;
		fd = must(open("/tmp/files", O_RDONLY), "open");
		create_files(fd);
	} else if (!strcmp(argv[1], "fill") && operations <= MESSAGE / 32) {
		work = fill;
		fd = -1;
	} else {
		errx(2, "no such workload");
	}

	while (rounds--) {
		long start = now();

		mark(MARK_START);
		work(fd);
		mark(MARK_STOP);
		printf("%ld\n", now() - start);
	}
	return 0;
}
