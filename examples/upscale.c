/* Doubles the size of a frame that is already an OpenCL image, into another, with no copy of either.
 *
 *     upscale frame.png larger.png [MODEL.onnx]
 *
 * A model takes [1, 3, H, W] with values from 0 to 1, and gives [1, 3, 2H, 2W]. Without one, the graph
 * builder makes a bicubic filter. */
#define CL_TARGET_OPENCL_VERSION 120
#include <math.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <texelrt_opencl.h>

enum { SCALE = 2, RGBA = 4 };

static tx_error err;

static void require(bool condition, const char *reason)
{
    if (!condition) {
        fprintf(stderr, "upscale: %s\n", reason);
        exit(1);
    }
}

static void check(tx_status status)
{
    require(status == TX_OK, err.text);
}

/* ---- What a video player or a camera already has ---- */

typedef struct {
    cl_device_id id;
    cl_context context;
    cl_command_queue queue;
} application;

typedef struct {
    size_t width, height;
    cl_mem image;
} frame;

static application open_application(void)
{
    application app = { 0 };
    cl_platform_id platforms[8];
    cl_uint count = 0;
    require(clGetPlatformIDs(8, platforms, &count) == CL_SUCCESS, "there is no OpenCL driver");
    const cl_device_type kinds[] = { CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL };
    for (int kind = 0; kind < 2; kind++)
        for (cl_uint i = 0; i < count && i < 8 && !app.id; i++)
            clGetDeviceIDs(platforms[i], kinds[kind], 1, &app.id, NULL);
    app.context = clCreateContext(NULL, 1, &app.id, NULL, NULL, NULL);
    app.queue = clCreateCommandQueue(app.context, app.id, 0, NULL);
    require(app.queue, "cannot open an OpenCL device");
    return app;
}

static frame create_frame(const application *app, size_t width, size_t height, float *texels)
{
    cl_image_format format = { CL_RGBA, CL_FLOAT };
    cl_image_desc size = { .image_type = CL_MEM_OBJECT_IMAGE2D,
                           .image_width = width,
                           .image_height = height };
    cl_mem image =
        clCreateImage(app->context, texels ? CL_MEM_COPY_HOST_PTR : 0, &format, &size, texels, NULL);
    require(image, "cannot create an image");
    return (frame){ width, height, image };
}

static frame read_frame(const application *app, const char *path)
{
    png_image png = { .version = PNG_IMAGE_VERSION };
    require(png_image_begin_read_from_file(&png, path), png.message);
    png.format = PNG_FORMAT_RGBA;
    size_t count = (size_t)png.width * png.height * RGBA;
    uint8_t *bytes = calloc(count, 1);
    float *texels = calloc(count, sizeof *texels);
    require(bytes && texels, "out of memory");
    require(png_image_finish_read(&png, NULL, bytes, 0, NULL), png.message);
    for (size_t i = 0; i < count; i++)
        texels[i] = (float)bytes[i] / 255;
    frame made = create_frame(app, png.width, png.height, texels);
    free(bytes);
    free(texels);
    return made;
}

static void write_frame(const application *app, const frame *from, const char *path)
{
    size_t count = from->width * from->height * RGBA, origin[3] = { 0 },
           region[] = { from->width, from->height, 1 };
    uint8_t *bytes = calloc(count, 1);
    float *texels = calloc(count, sizeof *texels);
    require(bytes && texels, "out of memory");
    cl_int status =
        clEnqueueReadImage(app->queue, from->image, CL_TRUE, origin, region, 0, 0, texels, 0, NULL, NULL);
    require(status == CL_SUCCESS, "cannot read the image");
    for (size_t i = 0; i < count; i++)
        bytes[i] = i % RGBA == RGBA - 1 ? 255 : (uint8_t)lrintf(255 * fminf(fmaxf(texels[i], 0), 1));
    png_image png = {
        .version = PNG_IMAGE_VERSION, .width = from->width, .height = from->height, .format = PNG_FORMAT_RGBA
    };
    require(png_image_write_to_file(&png, path, 0, bytes, 0, NULL), png.message);
    free(bytes);
    free(texels);
}

/* ---- texelrt's part ---- */

static tx_status make_bicubic(tx_model **model)
{
    static const float scales[] = { 1, 1, SCALE, SCALE };
    tx_builder *builder = tx_builder_create(19);
    tx_builder_input(builder, "frame", &(tx_shape){ TX_FLOAT32, 4, { 1, 3, -1, -1 } });
    tx_builder_constant(builder, "scales", &(tx_shape){ TX_FLOAT32, 1, { 4 } }, scales, sizeof scales);
    tx_builder_node(builder, "Resize", "frame, , scales", "larger");
    tx_builder_text(builder, "mode", "cubic");
    tx_builder_floats(builder, "cubic_coeff_a", &(float){ -0.5F }, 1);
    tx_builder_output(builder, "larger");
    return tx_builder_finish(builder, model, &err);
}

static tx_tensor *wrap(tx_device *device, const frame *picture)
{
    tx_tensor *tensor;
    tx_shape shape = { TX_FLOAT32, 4, { 1, 3, (int64_t)picture->height, (int64_t)picture->width } };
    check(tx_tensor_wrap_image(device, &shape, picture->image, TX_IMAGE_BY_CHANNEL, &tensor, &err));
    return tensor;
}

int main(int argc, char **argv)
{
    require(argc == 3 || argc == 4, "give FRAME.png LARGER.png [MODEL.onnx]");
    application app = open_application();
    frame small = read_frame(&app, argv[1]);
    frame large = create_frame(&app, small.width * SCALE, small.height * SCALE, NULL);

    tx_device *device;
    tx_model *model;
    tx_session *session;
    check(tx_device_wrap(app.context, app.id, app.queue, NULL, &device, &err));
    check(argc == 4 ? tx_model_load_file(argv[3], &model, &err) : make_bicubic(&model));
    check(tx_session_create(device, model, NULL, &session, &err));
    tx_tensor *input = wrap(device, &small), *output = wrap(device, &large);
    check(tx_session_bind_input(session, NULL, input, &err));
    check(tx_session_bind_output(session, NULL, output, &err));

    /* Once for each frame. It does not wait: the application's queue keeps the order. */
    check(tx_session_enqueue(session, 0, NULL, NULL, &err));
    write_frame(&app, &large, argv[2]);

    tx_session_destroy(session);
    tx_tensor_destroy(input);
    tx_tensor_destroy(output);
    tx_model_destroy(model);
    tx_device_close(device);
    clReleaseMemObject(small.image);
    clReleaseMemObject(large.image);
    clReleaseCommandQueue(app.queue);
    clReleaseContext(app.context);
    return 0;
}
