/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef WITNESS_H
#define WITNESS_H

#include "trial.h"

/* estate.c */
void estate_prepare(struct trial *trial);
bool estate_is_harmed(const struct trial *trial);
int estate_reallocate(void *address);
void estate_share_skb(struct sk_buff *skb);

/* judge.c */
int enter(const struct trial *trial);

/* contexts.c */
int enter_in(const char *context, const struct trial *trial);
int contexts_init(void);
void send_nmi(void);
extern atomic_t nmis;

/* storm.c */
int enter_in_storm(const struct trial *trial);
int enter_stepping(const struct trial *trial);

#endif
