/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef POOL_H
#define POOL_H

#define POOL_SLOT 20

void *pool_get(void);
void pool_put(const void *slot);

#endif
