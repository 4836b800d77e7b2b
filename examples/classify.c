/* Names what a photograph shows, with a classifier trained on ImageNet. scripts/resnet18.py writes all three
 * files.
 *
 *     classify resnet18.onnx chelsea.png labels.txt */
#include <math.h>
#include <png.h>
#include <stdio.h>
#include <stdlib.h>
#include <texelrt.h>

enum { SIDE = 224, CLASSES = 1000 };

static tx_error err;

static void require(bool condition, const char *reason)
{
    if (!condition) {
        fprintf(stderr, "classify: %s\n", reason);
        exit(1);
    }
}

static void check(tx_status status)
{
    require(status == TX_OK, err.text);
}

/* Samples the central square, and normalises it as the network was trained. */
static void read_photograph(const char *path, float image[3][SIDE][SIDE])
{
    static const float mean[] = { 0.485F, 0.456F, 0.406F }, deviation[] = { 0.229F, 0.224F, 0.225F };
    png_image png = { .version = PNG_IMAGE_VERSION };
    require(png_image_begin_read_from_file(&png, path), png.message);
    png.format = PNG_FORMAT_RGB;
    size_t width = png.width, height = png.height, square = width < height ? width : height;
    uint8_t *pixels = calloc(width * height, 3);
    require(pixels, "out of memory");
    require(png_image_finish_read(&png, NULL, pixels, 0, NULL), png.message);
    for (size_t y = 0; y < SIDE; y++) {
        for (size_t x = 0; x < SIDE; x++) {
            size_t row = (height - square) / 2 + y * square / SIDE,
                   column = (width - square) / 2 + x * square / SIDE;
            for (size_t c = 0; c < 3; c++)
                image[c][y][x] =
                    ((float)pixels[(row * width + column) * 3 + c] / 255 - mean[c]) / deviation[c];
        }
    }
    free(pixels);
}

static void print_best(const float scores[CLASSES], const char *labels)
{
    int best = 0;
    for (int i = 1; i < CLASSES; i++)
        best = scores[i] > scores[best] ? i : best;
    float total = 0;
    for (int i = 0; i < CLASSES; i++)
        total += expf(scores[i] - scores[best]);

    char label[256];
    FILE *file = fopen(labels, "r");
    require(file, "cannot open the labels");
    for (int i = 0; i <= best; i++)
        require(fgets(label, sizeof label, file), "there are too few labels");
    fclose(file);
    printf("%.1f%% %s", 100 / total, label);
}

int main(int argc, char **argv)
{
    static float image[3][SIDE][SIDE], scores[CLASSES];
    require(argc == 4, "give MODEL.onnx PHOTOGRAPH.png LABELS.txt");
    read_photograph(argv[2], image);

    tx_device *device;
    tx_model *model;
    tx_session *session;
    check(tx_device_open(NULL, &device, &err));
    check(tx_model_load_file(argv[1], &model, &err));
    check(tx_session_create(device, model, NULL, &session, &err));

    tx_shape shape = { TX_FLOAT32, 4, { 1, 3, SIDE, SIDE } };
    check(tx_session_set_input(session, NULL, &shape, image, sizeof image, &err));
    check(tx_session_run(session, &err));
    check(tx_session_get_output(session, NULL, scores, sizeof scores, &err));
    print_best(scores, argv[3]);

    tx_session_destroy(session);
    tx_model_destroy(model);
    tx_device_close(device);
    return 0;
}
