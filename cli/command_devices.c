/* texelrt devices: the OpenCL devices of this machine. */
#include "commands.h"
#include "print.h"

#include <inttypes.h>

static void print_device(const tx_device_info *info)
{
    printf("%" PRIu32 ": ", info->index);
    print_text(stdout, info->name);
    printf(" (%s)\n   ", info->is_gpu ? "GPU" : "CPU");
    print_text(stdout, info->platform);
    fputs(", ", stdout);
    print_text(stdout, info->version);
    fputs(", driver ", stdout);
    print_text(stdout, info->driver);
    printf("\n   %" PRIu32 " compute units, %s of memory, %s local, groups of up to %" PRIu32 "\n",
           info->compute_units, bytes_phrase(info->memory_bytes).text, bytes_phrase(info->local_bytes).text,
           info->max_group_size);
    printf("   images: %s, half arithmetic: %s, tensor cores: %s\n", info->images ? "yes" : "no",
           info->half_arithmetic ? "yes" : "no", info->tensor_cores ? "yes" : "no");
}

static void print_json_text(const char *key, const char *text)
{
    printf(", \"%s\": ", key);
    print_json_string(text);
}

static void print_json_flag(const char *key, bool flag)
{
    printf(", \"%s\": %s", key, flag ? "true" : "false");
}

static void print_device_json(const tx_device_info *info)
{
    printf("%s\n  {\"index\": %" PRIu32, info->index ? "," : "[", info->index);
    print_json_text("name", info->name);
    print_json_text("vendor", info->vendor);
    print_json_text("platform", info->platform);
    print_json_text("version", info->version);
    print_json_text("driver", info->driver);
    print_json_flag("is_gpu", info->is_gpu);
    print_json_flag("images", info->images);
    print_json_flag("half_arithmetic", info->half_arithmetic);
    print_json_flag("tensor_cores", info->tensor_cores);
    printf(", \"compute_units\": %" PRIu32 ", \"max_group_size\": %" PRIu32 ", \"memory_bytes\": %" PRIu64
           ", \"local_bytes\": %" PRIu64 "}",
           info->compute_units, info->max_group_size, info->memory_bytes, info->local_bytes);
}

bool command_devices(job *work)
{
    uint32_t count;
    tx_error err;
    if (tx_device_count(&count, &err) != TX_OK)
        return fail("%s", err.text);
    for (uint32_t i = 0; i < count; i++)
        (work->opts->json ? print_device_json : print_device)(tx_device_describe(i));
    if (work->opts->json)
        puts("\n]");
    return true;
}
