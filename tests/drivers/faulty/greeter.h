/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef GREETER_H
#define GREETER_H

void greeter_greet(const char *name);

#endif
