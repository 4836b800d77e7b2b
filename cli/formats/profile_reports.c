/* Writes a profile as JSON, as a trace for Perfetto, and as a page. */
#include "formats/profile.h"

#include <string.h>

/* profile_page.html, which draws the JSON that takes the place of this marker. */
extern const char profile_page[];
static const char marker[] = "PROFILE_JSON";

static void write_text(FILE *to, const char *key, const char *text)
{
    fprintf(to, "\"%s\": ", key);
    print_json_string(to, text);
    fputs(", ", to);
}

/* The members of an object. */
static void write_row(FILE *to, const profile *got, const profile_row *row)
{
    const tx_launch_info *first = tx_session_launch(got->session, row->first);
    write_text(to, "kernel", first->kernel);
    write_text(to, "schedule", first->schedule);
    fprintf(to,
            "\"us\": %.3f, \"floor_us\": %.3f, \"share\": %.6g, \"gflop_per_s\": %.6g, \"gb_per_s\": %.6g",
            row->microseconds, row->floor_microseconds, row->share, row->gflops, row->gbytes);
    fprintf(to, ", \"operations\": %.0f, \"bytes\": %.0f, \"nodes\": [", row->operations, row->bytes);
    size_t written = 0;
    for (size_t i = row->first; i != SIZE_MAX; i = profile_next(got, row, i)) {
        const tx_launch_info *launch = tx_session_launch(got->session, i);
        for (size_t node = 0; node < launch->node_count; node++) {
            fputs(written++ ? ", " : "", to);
            print_json_string(to, launch->nodes[node]);
        }
    }
    fputc(']', to);
}

static void write_report(FILE *to, const profile *got, bool with_source)
{
    fputc('{', to);
    write_text(to, "model", got->model);
    write_text(to, "device", got->device);
    write_text(to, "precision", got->precision);
    fprintf(to, "\"total_us\": %.3f, \"floor_us\": %.3f, \"peak_gflop_per_s\": %.6g, \"peak_gb_per_s\": %.6g",
            got->total.microseconds, got->total.floor_microseconds, got->peaks.operations_per_second / 1e9,
            got->peaks.bytes_per_second / 1e9);
    fputs(", \"kernels\": [", to);
    for (size_t i = 0; i < got->kernel_count; i++) {
        fprintf(to, "%s\n  {\"count\": %zu, ", i ? "," : "", got->kernels[i].count);
        if (with_source)
            write_text(to, "source", tx_session_launch(got->session, got->kernels[i].first)->source);
        write_row(to, got, &got->kernels[i]);
        fputc('}', to);
    }
    fputs("\n], \"launches\": [", to);
    for (size_t i = 0; i < got->total.count; i++) {
        fprintf(to, "%s\n  {\"index\": %zu, \"chained\": %s, ", i ? "," : "", i,
                tx_session_launch(got->session, i)->is_chained ? "true" : "false");
        write_row(to, got, &got->launches[i]);
        fputc('}', to);
    }
    fputs("\n]}\n", to);
}

void profile_write_json(FILE *to, const profile *got)
{
    write_report(to, got, false);
}

/* Launches are timed one by one, so here they are laid end to end, in whole nanoseconds lest they overlap. */
void profile_write_trace(FILE *to, const profile *got)
{
    fputs("{\"traceEvents\": [\n  {\"ph\": \"M\", \"pid\": 1, \"name\": \"process_name\", \"args\": "
          "{\"name\": ",
          to);
    print_json_string(to, got->device);
    fputs("}}", to);
    uint64_t start = 0;
    for (size_t i = 0; i < got->total.count; i++) {
        uint64_t length = (uint64_t)(got->launches[i].microseconds * 1e3);
        fprintf(to, ",\n  {\"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"ts\": %.3f, \"dur\": %.3f, ",
                (double)start / 1e3, (double)length / 1e3);
        write_text(to, "name", tx_session_launch(got->session, i)->kernel);
        fputs("\"args\": {", to);
        write_row(to, got, &got->launches[i]);
        fputs("}}", to);
        start += length;
    }
    fputs("\n]}\n", to);
}

void profile_write_page(FILE *to, const profile *got)
{
    const char *place = strstr(profile_page, marker);
    fwrite(profile_page, 1, (size_t)(place - profile_page), to);
    write_report(to, got, true);
    fputs(place + strlen(marker), to);
}
