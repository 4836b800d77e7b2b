/* The command's small needs on POSIX systems. */
#include "support/system.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

static struct sigaction previous_action;

/* These would end the process in the middle of a write; ignored, they make the write fail. */
void prepare_process(void)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

host_names name_host(void)
{
    struct utsname host = { 0 };
    host_names names;
    (void)uname(&host);
    snprintf(names.system, sizeof names.system, "%s", host.sysname);
    snprintf(names.release, sizeof names.release, "%s", host.release);
    snprintf(names.machine, sizeof names.machine, "%s", host.machine);
    return names;
}

bool make_folder(const char *path)
{
    return mkdir(path, 0777) == 0 || errno == EEXIST;
}

int terminal_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

bool catch_interrupt(void (*handler)(int))
{
    struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART | SA_RESETHAND };
    sigemptyset(&action.sa_mask);
    return sigaction(SIGINT, &action, &previous_action) == 0;
}

void release_interrupt(void)
{
    sigaction(SIGINT, &previous_action, NULL);
}

FILE *open_capture(char **text, size_t *size)
{
    return open_memstream(text, size);
}

bool close_capture(FILE *stream, char **text, size_t *size)
{
    (void)text, (void)size;
    return fclose(stream) == 0;
}
