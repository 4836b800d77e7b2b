/* Views of untrusted bytes, and files mapped for reading. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool tx_bytes_take(tx_bytes *from, uint64_t count, tx_bytes *out)
{
    if (count > from->left)
        return false;
    *out = (tx_bytes){ from->at, (size_t)count };
    if (count) {
        from->at += count;
        from->left -= (size_t)count;
    }
    return true;
}

static tx_status fail_errno(const char *path, tx_error *err)
{
    if (errno == ENOMEM)
        return tx_fail(err, TX_NO_MEMORY, "cannot read '%s': out of host memory", path);
    char reason[128] = "unknown error";
    (void)strerror_r(errno, reason, sizeof reason);
    return tx_fail(err, TX_IO, "cannot read '%s': %s", path, reason);
}

static tx_status map_descriptor(int descriptor, const char *path, tx_bytes *out, tx_error *err)
{
    struct stat info;
    if (fstat(descriptor, &info) != 0)
        return fail_errno(path, err);
    if (!S_ISREG(info.st_mode))
        return tx_fail(err, TX_IO, "cannot read '%s': not a regular file", path);
    if ((uint64_t)info.st_size > SIZE_MAX / 2)
        return tx_fail(err, TX_IO, "cannot read '%s': too large for this process", path);
    if (info.st_size == 0)
        return TX_OK;
    void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return fail_errno(path, err);
    *out = (tx_bytes){ data, (size_t)info.st_size };
    return TX_OK;
}

tx_status tx_file_map(const char *path, tx_bytes *out, tx_error *err)
{
    *out = (tx_bytes){ 0 };
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO must not block */
    if (descriptor < 0)
        return fail_errno(path, err);
    tx_status status = map_descriptor(descriptor, path, out, err);
    close(descriptor);
    return status;
}

tx_status tx_file_resolve(const char *path, char *out, tx_error *err)
{
    return realpath(path, out) ? TX_OK : fail_errno(path, err);
}

void tx_file_unmap(tx_bytes *mapped)
{
    if (mapped->at)
        munmap((void *)mapped->at, mapped->left);
    *mapped = (tx_bytes){ 0 };
}
