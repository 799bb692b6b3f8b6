// A V4L2 driver to preload, whose device is any file: the buffers are that file's pages. It is built
// on the kernel's own header, so it knows only the true request numbers and layouts.
//
// Its frames are 42x20 with padded rows, and half their pixels are DARK and half LIGHT. It fills
// buffers out of order, and some frames are late or damaged. MOCK_QUIRK names one more trait.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { WIDTH = 42, HEIGHT = 20, DARK = 40, LIGHT = 80, OTHER = 200, MOST = 8, SPACING = 1 << 16 };

static unsigned step, stride, count, asked, streaming, queued[MOST], delivered[MOST];

static int has(const char *quirk) { return !strcmp(getenv("MOCK_QUIRK"), quirk); }

static int fail(int code) {
    errno = code;
    return -1;
}

static void draw(unsigned char *frame, int dark, int light) {
    memset(frame, OTHER, stride * HEIGHT);
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) frame[y * stride + x * step] = (x + y) % 2 ? light : dark;
}

static int holds(int device, unsigned index, int dark, int light) {
    unsigned char found[stride * HEIGHT], expected[sizeof found];
    assert(pread(device, found, sizeof found, index * SPACING) == sizeof found);
    draw(expected, dark, light);
    return !memcmp(found, expected, sizeof found);
}

static int set_format(struct v4l2_format *format) {
    struct v4l2_pix_format *pix = &format->fmt.pix;
    assert(format->type == V4L2_BUF_TYPE_VIDEO_CAPTURE && pix->field == V4L2_FIELD_NONE);
    assert(pix->width == 1280 && pix->height == 720);
    assert(pix->pixelformat == V4L2_PIX_FMT_YUYV || pix->pixelformat == V4L2_PIX_FMT_GREY);
    if (has("busy")) return fail(EBUSY);
    step = pix->pixelformat == V4L2_PIX_FMT_YUYV ? 2 : 1;
    pix->width = WIDTH;
    pix->height = HEIGHT;
    pix->bytesperline = stride = step == 2 ? 108 : 64;
    pix->sizeimage = stride * HEIGHT;
    if (has("mjpeg")) pix->pixelformat = V4L2_PIX_FMT_MJPEG;
    return 0;
}

static int queue(int device, unsigned index) {
    assert(index < count && !queued[index]);
    if (delivered[index] && !holds(device, index, DARK, LIGHT)) {
        assert(holds(device, index, 127, 255));
        puts("mock: a buffer came back equalised");
    }
    delivered[index] = 0;
    queued[index] = 1;
    return 0;
}

static int dequeue(int device, struct v4l2_buffer *buffer) {
    assert(streaming);
    if (++asked > 8 && has("unplugged")) return fail(ENODEV);
    if (asked % 3 == 0) return fail(EAGAIN);
    unsigned index = rand() % count, is_flagged = asked % 7 == 0, is_short = asked % 11 == 0;
    for (unsigned tried = 1; !queued[index]; index = (index + 1) % count) assert(tried++ < count);
    queued[index] = 0;
    delivered[index] = !is_flagged && !is_short;
    unsigned char frame[stride * HEIGHT];
    draw(frame, delivered[index] ? DARK : OTHER, LIGHT);
    assert(pwrite(device, frame, sizeof frame, index * SPACING) == sizeof frame);
    buffer->index = index;
    buffer->bytesused = sizeof frame - is_short * stride;
    buffer->flags = V4L2_BUF_FLAG_MAPPED | (is_flagged ? V4L2_BUF_FLAG_ERROR : 0);
    return 0;
}

int ioctl(int device, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    struct v4l2_capability *about = argument;
    struct v4l2_requestbuffers *wanted = argument;
    struct v4l2_buffer *buffer = argument;

    if (request == VIDIOC_QUERYBUF || request == VIDIOC_QBUF || request == VIDIOC_DQBUF)
        assert(buffer->type == V4L2_BUF_TYPE_VIDEO_CAPTURE && buffer->memory == V4L2_MEMORY_MMAP);
    switch (request) {
    case VIDIOC_QUERYCAP:
        about->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING | V4L2_CAP_DEVICE_CAPS;
        about->device_caps = V4L2_CAP_STREAMING | (has("metadata") ? 0 : V4L2_CAP_VIDEO_CAPTURE);
        return 0;
    case VIDIOC_S_FMT:
        return set_format(argument);
    case VIDIOC_REQBUFS:
        assert(wanted->type == V4L2_BUF_TYPE_VIDEO_CAPTURE && wanted->memory == V4L2_MEMORY_MMAP);
        assert(wanted->count <= MOST);
        wanted->count = count = has("two-buffers") ? 2 : wanted->count;
        return ftruncate(device, count * SPACING);
    case VIDIOC_QUERYBUF:
        assert(buffer->index < count);
        buffer->m.offset = buffer->index * SPACING;
        buffer->length = stride * HEIGHT;
        return 0;
    case VIDIOC_QBUF:
        return queue(device, buffer->index);
    case VIDIOC_DQBUF:
        return dequeue(device, buffer);
    case VIDIOC_STREAMON:
    case VIDIOC_STREAMOFF:
        assert(*(int *)argument == V4L2_BUF_TYPE_VIDEO_CAPTURE);
        streaming = request == VIDIOC_STREAMON;
        if (!streaming) memset(queued, 0, sizeof queued);
        return 0;
    default:
        return syscall(SYS_ioctl, device, request, argument);
    }
}
