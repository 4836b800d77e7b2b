/* texelrt devices: the OpenCL devices of this machine. */
#include "commands/commands.h"
#include "commands/self_test.h"
#include "support/print.h"
#include "support/system.h"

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
    print_json_string(stdout, text);
}

static void print_json_flag(const char *key, bool flag)
{
    printf(", \"%s\": %s", key, flag ? "true" : "false");
}

static void print_device_json(const tx_device_info *info)
{
    printf("{\"index\": %" PRIu32, info->index);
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

static void print_result(const check_result *result)
{
    printf("%-4s %-7s %-6s ", result->precision, result->storage, result->passed ? "ok" : "FAILED");
    if (result->failure.text[0])
        print_text(stdout, result->failure.text);
    else
        printf("error %.1e (at most %.0e), %.3f ms", result->error, result->tolerance, result->milliseconds);
    putchar('\n');
}

static void print_result_json(const check_result *result)
{
    printf("{\"precision\": \"%s\", \"storage\": \"%s\"", result->precision, result->storage);
    print_json_flag("passed", result->passed);
    if (result->failure.text[0])
        print_json_text("failure", result->failure.text);
    else
        printf(", \"error\": %.3g, \"median_ms\": %.6f", result->error, result->milliseconds);
    putchar('}');
}

/* Each line is flushed, so that a driver that crashes leaves a report up to that point. */
static bool check_results(tx_device *device, bool json)
{
    bool passed = true;
    fputs(json ? ", \"tests\": [" : "\nA small network, against the host's arithmetic:\n", stdout);
    for (int mode = 0; mode < (tx_device_get_info(device)->images ? 4 : 2); mode++) {
        fflush(stdout);
        check_result result = check_network(device, mode % 2 ? TX_PRECISION_F16 : TX_PRECISION_F32,
                                            mode / 2 ? TX_STORAGE_IMAGE : TX_STORAGE_BUFFER);
        fputs(json && mode ? ", " : "", stdout);
        (json ? print_result_json : print_result)(&result);
        passed &= result.passed;
    }
    fputs(json ? "]" : "", stdout);
    return passed;
}

static bool check_peaks(tx_device *device, bool json)
{
    bool passed = true;
    fputs(json ? ", \"peaks\": {" : "\nA large matrix product and a large copy:\n", stdout);
    for (int is_half = 0; is_half < 2; is_half++) {
        fflush(stdout);
        tx_peaks peaks = { 0 };
        tx_error err;
        const char *name = is_half ? "f16" : "f32";
        if (tx_device_measure_peaks(device, is_half ? TX_PRECISION_F16 : TX_PRECISION_F32, &peaks, &err) !=
            TX_OK)
            passed = fail("%s: %s", name, err.text);
        double gflops = peaks.operations_per_second / 1e9, gbytes = peaks.bytes_per_second / 1e9;
        if (json)
            printf("%s\"%s\": {\"gflop_per_s\": %.6g, \"gb_per_s\": %.6g}", is_half ? ", " : "", name, gflops,
                   gbytes);
        else
            printf("%-4s %.1f GFLOP/s, %.1f GB/s\n", name, gflops, gbytes);
    }
    fputs(json ? "}}\n" : "", stdout);
    return passed;
}

static bool check_device(job *work)
{
    if (!job_open_device(work))
        return false;
    bool json = work->opts->json;
    const host_names host = name_host();
    if (json) {
        printf("{\"texelrt\": \"%s\"", tx_version());
        print_json_text("system", host.system);
        print_json_text("release", host.release);
        print_json_text("machine", host.machine);
        fputs(", \"device\": ", stdout);
    } else {
        printf("texelrt %s on %s %s %s\n", tx_version(), host.system, host.release, host.machine);
    }
    (json ? print_device_json : print_device)(tx_device_get_info(work->device));
    bool is_right = check_results(work->device, json), is_timed = check_peaks(work->device, json);
    return (is_right && is_timed) || fail("the check failed; please report it, with the text above");
}

bool command_devices(job *work)
{
    if (work->opts->check)
        return check_device(work);
    uint32_t count;
    tx_error err;
    if (tx_device_count(&count, &err) != TX_OK)
        return fail("%s", err.text);
    for (uint32_t i = 0; i < count; i++) {
        if (work->opts->json)
            fputs(i ? ",\n  " : "[\n  ", stdout);
        (work->opts->json ? print_device_json : print_device)(tx_device_describe(i));
    }
    if (work->opts->json)
        puts("\n]");
    return true;
}
