// SPDX-License-Identifier: GPL-2.0-only
/* Firmware, in each way that it can be asked for. try.sh writes the files. */
#include <linux/firmware.h>
#include <linux/module.h>

#include "adapter.h"

#define FILE_NAME "adapter.bin"
#define CONTENTS "0123456789"
#define ROOM 64

static DECLARE_COMPLETION(answered);
static int answer;

static int check_and_release(const struct firmware *image)
{
	bool right = image->size == strlen(CONTENTS) && !memcmp(image->data, CONTENTS, image->size);

	release_firmware(image);
	return right ? 0 : -EILSEQ;
}

static int load(struct card *card)
{
	const struct firmware *image;

	if (firmware_request_nowarn(&image, "missing.bin", &card->pdev->dev) != -ENOENT)
		return -EEXIST;
	release_firmware(image);
	return request_firmware(&image, FILE_NAME, &card->pdev->dev) ?: check_and_release(image);
}

static void receive(const struct firmware *image, void *context)
{
	answer = image ? check_and_release(image) : -ENOENT;
	complete(&answered);
}

static int load_later(struct card *card)
{
	int error = request_firmware_nowait(THIS_MODULE, FW_ACTION_UEVENT, FILE_NAME,
					    &card->pdev->dev, GFP_KERNEL, card, receive);

	if (error)
		return error;
	wait_for_completion(&answered);
	return answer;
}

/* It has its own file: the kernel refuses one that the device has had in another way. */
static int load_into(struct card *card, size_t claimed)
{
	char *buffer = kmalloc(ROOM, GFP_KERNEL);
	const struct firmware *image;
	int error;

	if (!buffer)
		return -ENOMEM;
	error = request_firmware_into_buf(&image, "buffer.bin", &card->pdev->dev, buffer, claimed) ?:
		check_and_release(image);
	kfree(buffer);
	return error;
}

static int load_into_buffer(struct card *card)
{
	return load_into(card, ROOM);
}

static int load_past_buffer(struct card *card)
{
	return load_into(card, ROOM + 1);
}

static int release_twice(struct card *card)
{
	const struct firmware *image;
	int error = request_firmware(&image, FILE_NAME, &card->pdev->dev);

	release_firmware(image);
	release_firmware(image);
	return error;
}

static int write_released(struct card *card)
{
	const struct firmware *image;
	int error = request_firmware(&image, FILE_NAME, &card->pdev->dev);
	u8 *data;

	if (error)
		return error;
	data = (u8 *)image->data;
	release_firmware(image);
	WRITE_ONCE(*data, 0);
	return 0;
}

const struct trial image_trials[] = {
	{ "image", load },
	{ "image-later", load_later },
	{ "image-into-buffer", load_into_buffer },
	{ "image-past-buffer", load_past_buffer },
	{ "image-released-twice", release_twice },
	{ "image-written-late", write_released },
	{}
};
