/* A model runs whatever has happened to the disk cache, and the start after that builds nothing. */
#include "../unit/scratch_folder.h"
#include "base/os/os.h"
#include "stress.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static scratch_folder folder;

/* Returns whether it built anything from source. */
static bool start(void)
{
    rig r = { 0 };
    MUST(rig_open(&r, &err));
    MUST(rig_run(&r, subject.examples, &err));
    size_t built = tx_session_get_stats(r.session)->programs_built;
    rig_close(&r);
    return built > 0;
}

typedef enum { EMPTIED, CUT, FLIPPED, DAMAGES } damage;

static bool spoil_entry(void *context, const char *name, const tx_file_facts *facts)
{
    damage kind = *(damage *)context;
    char path[SCRATCH_PATH], byte;
    struct stat info;
    if (!facts->is_regular || facts->size == 0)
        return true;
    (void)snprintf(path, sizeof path, "%s/%s", folder.path, name);
    int file = open(path, O_RDWR);
    REQUIRE(file >= 0 && fstat(file, &info) == 0 && pread(file, &byte, 1, info.st_size / 2) == 1);
    byte ^= 4;
    if (kind == FLIPPED)
        REQUIRE(pwrite(file, &byte, 1, info.st_size / 2) == 1);
    else
        REQUIRE(ftruncate(file, kind == CUT ? info.st_size / 2 : 0) == 0);
    close(file);
    return true;
}

/* The layer has every program by now, so the driver writes no file of its own. */
static void fill_disk(void)
{
    struct rlimit before;
    scratch_remove(&folder);
    REQUIRE(getrlimit(RLIMIT_FSIZE, &before) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 20, before.rlim_max }) == 0);
    bool built = start();
    REQUIRE(setrlimit(RLIMIT_FSIZE, &before) == 0);
    REQUIRE(built && scratch_files(&folder, NULL) == 0);
}

void spoil_cache(void)
{
    REQUIRE(scratch_create(&folder));
    subject.device.no_cache = false;
    subject.device.cache_dir = folder.path;
    REQUIRE(start() && !start());
    for (damage kind = 0; kind < DAMAGES; kind++) {
        doing("damage of kind %d", (int)kind);
        tx_os_list(folder.path, spoil_entry, &kind);
        REQUIRE(start() && !start());
    }
    doing("a driver that rejects its binaries");
    layer.rejects_binaries = true;
    REQUIRE(start() && layer.refusals > 0);
    layer.rejects_binaries = false;
    doing("another driver");
    layer.driver_version = "another";
    REQUIRE(start() && !start());
    layer.driver_version = NULL;
    REQUIRE(!start());
    doing("a full disk");
    fill_disk();
    REQUIRE(start() && !start());
    scratch_remove(&folder);
}
