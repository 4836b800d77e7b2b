/* The texelrt command: its subcommands, their help, and the exit status. */
#include "commands/commands.h"
#include "support/suggest.h"
#include "support/system.h"

#include <errno.h>
#include <string.h>

enum { STATUS_OK = 0, STATUS_FAILED = 1, STATUS_USAGE = 2 };

enum { TAKES_FED_MODEL = TAKES_MODEL | TAKES_INPUTS | TAKES_PICTURES };

typedef struct {
    const char *name;
    command_fn *run;
    unsigned groups; /* besides the common options */
    const char *summary, *example;
} command;

static const command commands[] = {
    { "devices", command_devices, TAKES_CHECK | TAKES_JSON, "List the OpenCL devices, or test one",
      "--check --device 0" },
    { "inspect", command_inspect, TAKES_MODEL | TAKES_JSON,
      "List a model's inputs, outputs, operators and unsupported nodes", "model.onnx" },
    { "run", command_run, TAKES_FED_MODEL | TAKES_OUTPUTS | TAKES_CLASSES,
      "Run a model; write its outputs, or print a summary or the top classes",
      "resnet18.onnx -i cat.jpg --resize 256 --normalize imagenet --labels imagenet.txt" },
    { "bench", command_bench, TAKES_FED_MODEL | TAKES_OUTPUTS | TAKES_RUNS | TAKES_JSON,
      "Measure latency, start-up time and memory", "model.onnx --precision f16 --shape image=8x3x224x224" },
    { "compile", command_compile, TAKES_FED_MODEL | TAKES_RANGES,
      "Write a model with its programs, so that it starts at full speed",
      "model.onnx --dim batch=1..32 -o model.texelrt" },
    { "tune", command_tune, TAKES_FED_MODEL | TAKES_SECONDS,
      "Look for faster kernels, and keep them in the cache", "model.onnx --precision f16 --seconds 60" },
    { "profile", command_profile, TAKES_FED_MODEL | TAKES_REPORTS | TAKES_JSON,
      "Time each kernel beside its floor", "model.onnx --precision f16 --html profile.html" },
    { "check", command_check, TAKES_FED_MODEL | TAKES_TOLERANCE,
      "Compare the chosen options with plain f32, tensor by tensor", "model.onnx -i x.npy --precision f16" },
    { "emit", command_emit, TAKES_FED_MODEL | TAKES_STAGE,
      "Print the OpenCL source, graph or plan; needs no device with --target",
      "model.onnx --target adreno --stage plan" },
};

static void print_overview(FILE *to)
{
    fputs("usage: texelrt COMMAND [MODEL] [OPTION]...\n\n"
          "Compiles an ONNX model into OpenCL kernels and runs it.\n\ncommands:\n",
          to);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(to, "  %-9s %s\n", commands[i].name, commands[i].summary);
    fputs("\n'texelrt COMMAND --help' lists a command's options. 'texelrt --version' prints the version.\n",
          to);
}

static void print_help(const command *chosen)
{
    printf("usage: texelrt %s%s [OPTION]...\n\n%s.\n", chosen->name,
           chosen->groups & TAKES_MODEL ? " MODEL" : "", chosen->summary);
    options_describe("options", chosen->groups & ~(unsigned)TAKES_PICTURES);
    options_describe("for PNG and JPEG inputs", chosen->groups & TAKES_PICTURES);
    if (chosen->groups & TAKES_INPUTS) /* the others accept these, for scripts, and have no use for them */
        options_describe("common options", TAKES_COMMON);
    printf("\nexample:\n  texelrt %s %s\n", chosen->name, chosen->example);
}

static int run_command(const command *chosen, int count, char **words)
{
    options opts;
    int status = STATUS_OK;
    if (!options_parse(count, words, chosen->name, chosen->groups | TAKES_COMMON, &opts)) {
        fprintf(stderr, "Try 'texelrt %s --help'.\n", chosen->name);
        status = STATUS_USAGE;
    } else if (opts.help) {
        print_help(chosen);
    } else {
        job work = { .opts = &opts };
        status = chosen->run(&work) ? STATUS_OK : STATUS_FAILED;
        job_release(&work);
    }
    options_release(&opts);
    return status;
}

static int dispatch(int count, char **words)
{
    if (count < 1) {
        print_overview(stderr);
        return STATUS_USAGE;
    }
    for (size_t i = 0; i < COUNT(commands); i++)
        if (strcmp(words[0], commands[i].name) == 0)
            return run_command(&commands[i], count - 1, words + 1);
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 || strcmp(words[0], "help") == 0) {
        print_overview(stdout);
        return STATUS_OK;
    }
    if (strcmp(words[0], "--version") == 0) {
        printf("texelrt %s\n", tx_version());
        return STATUS_OK;
    }
    suggestion nearest = { .typed = words[0], .length = strlen(words[0]) };
    for (size_t i = 0; i < COUNT(commands); i++)
        suggestion_consider(&nearest, commands[i].name);
    say("there is no command '%s'%s", words[0], suggestion_phrase(&nearest).text);
    fputs("Try 'texelrt --help'.\n", stderr);
    return STATUS_USAGE;
}

int main(int argc, char **argv)
{
    prepare_process();
    int status = dispatch(argc - 1, argv + 1);
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    if (errno != EPIPE) /* a reader such as `head` has seen enough */
        say("cannot write to standard output%s%s", errno ? ": " : "", errno ? strerror(errno) : "");
    return STATUS_FAILED;
}
