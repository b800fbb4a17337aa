/* SPDX-License-Identifier: GPL-2.0-only */
struct work_struct;

void provider_open(struct work_struct *work);
void provider_called(struct work_struct *work);
void provider_pointed(struct work_struct *work);
