/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef SECRET_H
#define SECRET_H

/* try.sh gives the kernel the same one. */
#define SECRET "hunter2"

#endif
