/* texelrt inside a program that uses OpenCL itself: one context and queue, the caller's buffers and images as
 * inputs and outputs with no copy, and work that is queued without waiting. The rules at the top of texelrt.h
 * hold here too.
 *
 * The library retains each OpenCL object that it is given, so the caller may release its own reference. */
#ifndef TEXELRT_OPENCL_H
#define TEXELRT_OPENCL_H

#include "texelrt.h"

#include <CL/cl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A device that lives in the caller's context. If `queue` is not NULL it must be in order, and the device's
 * sessions and tensors put their work in it, after what it already holds. Otherwise each session gets a queue
 * of its own. `options->select` is ignored, and `options->priority` applies only to queues made here. */
TX_API tx_status tx_device_wrap(cl_context context, cl_device_id id, cl_command_queue queue,
                                const tx_device_options *options, tx_device **out, tx_error *err);

/* ---- The caller's memory as tensors. Bind them with tx_session_bind_input and tx_session_bind_output. ----
 */

/* A dense, row-major tensor that starts `offset` bytes into a buffer; `offset` is a multiple of the element's
 * size. Kernels use vectors on it if `offset` is a multiple of 16 and the buffer does not end within the
 * tensor's last 16 bytes. With CL_MEM_USE_HOST_PTR, both rules apply to the host pointer plus `offset`.
 * Nothing outside the tensor is written. Two tensors that share memory through different cl_mem objects must
 * not be used together where one is written. A use that CL_MEM_READ_ONLY or CL_MEM_WRITE_ONLY forbids is
 * refused; kernels read an output that other nodes need. */
TX_API tx_status tx_tensor_wrap_buffer(tx_device *device, const tx_shape *shape, cl_mem buffer, size_t offset,
                                       tx_tensor **out, tx_error *err);

/* How a tensor lies in an RGBA image. The axis that is divided by 4 lies along a texel, and `/4` rounds up.
 * In each product the last factor changes fastest. Lanes past the end of that axis are written as zeros.
 *
 *                                  shape           width          height */
typedef enum {
    TX_IMAGE_BY_CHANNEL = 0,       /* [N, C, H, W]    C/4 * W        N * H */
    TX_IMAGE_BY_HEIGHT = 1,        /* [N, C, H, W]    C * W          N * H/4 */
    TX_IMAGE_BY_WIDTH = 2,         /* [N, C, H, W]    C * W/4        N * H */
    TX_IMAGE_FILTER = 3,           /* [O, I, H, W]    I              O/4 * H * W */
    TX_IMAGE_DEPTHWISE_FILTER = 4, /* [C, M, H, W]    M * H * W      C/4 */
    TX_IMAGE_WINOGRAD_FILTER = 5,  /* [T, O, I]       I/4            T * O      (already transformed) */
    TX_IMAGE_MATRIX_BY_HEIGHT = 6, /* [H, W]          W              H/4 */
    TX_IMAGE_MATRIX_BY_WIDTH = 7,  /* [H, W]          W/4            H */
    TX_IMAGE_VECTOR = 8            /* [N]             N/4            1 */
} tx_image_layout;

/* The texels that a tensor takes in a layout. */
TX_API tx_status tx_image_size(const tx_shape *shape, tx_image_layout layout, size_t *width, size_t *height,
                               tx_error *err);

/* A tensor in the first rows and columns of a 2-D image of CL_RGBA, and CL_FLOAT or CL_HALF_FLOAT.
 * `shape->type` is the type that models and host copies see: float32 or float16, whatever the image holds. */
TX_API tx_status tx_tensor_wrap_image(tx_device *device, const tx_shape *shape, cl_mem image,
                                      tx_image_layout layout, tx_tensor **out, tx_error *err);

/* ---- Queued work ----
 *
 * The work starts once the `wait_count` events of `wait_for` are complete. If `done` is not NULL it receives
 * an event, which the caller destroys. Until that is complete, what the work reads must not change. */

typedef struct tx_event tx_event;

/* Copies between two tensors of one device that have the same dimensions, each a buffer or an image in any
 * layout. Their types are equal, or are float32 and float16. The first conversion of a kind builds a kernel.
 */
TX_API tx_status tx_tensor_convert(const tx_tensor *from, tx_tensor *to, cl_uint wait_count,
                                   const cl_event *wait_for, tx_event **done, tx_error *err);

/* Queues a run. It waits for the queue only to prepare, to keep to `max_in_flight`, and where the model's
 * shapes or branches depend on data. So call tx_session_prepare before queueing work that waits on a user
 * event. Binding a tensor that is stored otherwise than the last one compiles the model for that too.
 *
 * If an index is out of range or half precision fails, the run's results are wrong, and so may be those of
 * runs already queued behind it. Their events then fail in tx_event_wait, naming the node. If none has been
 * waited for, the session's next enqueue, prepare or run fails instead, once. After a failure of half
 * precision, later runs keep the node in float. */
TX_API tx_status tx_session_enqueue(tx_session *session, cl_uint wait_count, const cl_event *wait_for,
                                    tx_event **done, tx_error *err);

/* For the caller's own wait lists. It is valid until the event is destroyed. */
TX_API cl_event tx_event_handle(const tx_event *event);

/* Waits for the work, and fails if the work did. If `milliseconds` is not NULL it receives the device's time
 * from start to end, which needs the caller's queue to have CL_QUEUE_PROFILING_ENABLE. */
TX_API tx_status tx_event_wait(const tx_event *event, double *milliseconds, tx_error *err);

/* Does not wait. The device must still be open. */
TX_API void tx_event_destroy(tx_event *event);

#ifdef __cplusplus
}
#endif
#endif
