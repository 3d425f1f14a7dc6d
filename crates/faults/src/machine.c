/* Preloaded into Wakeline alone, to give it a wrong clock and a full disk without any rights.
 * Both are set in the file that FAULTS_MACHINE names. Monotonic clocks, sockets and the standard
 * streams are left alone. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ({ static __typeof__(name) *real; real ? real : (real = dlsym(RTLD_NEXT, #name)); })

static struct machine {
    _Atomic int64_t seconds_ahead;
    /* By how many bytes files may still grow; negative for no limit. */
    _Atomic int64_t room;
} sound = {0, -1}, *machine = &sound;

__attribute__((constructor)) static void attach(void) {
    int file = open(getenv("FAULTS_MACHINE"), O_RDWR);
    machine = mmap(NULL, sizeof *machine, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (machine == MAP_FAILED) abort();
    close(file);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int outcome = REAL(clock_gettime)(clock, now);
    if (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) now->tv_sec += machine->seconds_ahead;
    return outcome;
}

int gettimeofday(struct timeval *now, void *zone) {
    int outcome = REAL(gettimeofday)(now, zone);
    now->tv_sec += machine->seconds_ahead;
    return outcome;
}

/* librdkafka waits until times of the wrong clock, which the kernel does not have. */
#define TRUE_TIME(time) &(struct timespec){time->tv_sec - machine->seconds_ahead, time->tv_nsec}

int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex, const struct timespec *until) {
    return pthread_cond_clockwait(condition, mutex, CLOCK_REALTIME, TRUE_TIME(until));
}

int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const struct timespec *until) {
    return REAL(cnd_timedwait)(condition, mutex, TRUE_TIME(until));
}

/* Shortens a write to what fits, and returns whether any of it does. `at` is negative for the file's own place. */
static int fits(int file, off_t at, size_t *length) {
    struct stat facts;
    int64_t room = machine->room;
    if (room < 0 || file <= STDERR_FILENO || fstat(file, &facts) || !S_ISREG(facts.st_mode)) return 1;
    if (at < 0) at = fcntl(file, F_GETFL) & O_APPEND ? facts.st_size : lseek(file, 0, SEEK_CUR);
    int64_t growth = at + (int64_t)*length - (at > facts.st_size ? at : facts.st_size);
    if (growth <= 0) return 1;
    int64_t granted = growth < room ? growth : room;
    atomic_compare_exchange_strong(&machine->room, &room, room - granted);
    *length -= growth - granted;
    if (!*length) errno = ENOSPC;
    return *length > 0;
}

ssize_t write(int file, const void *bytes, size_t length) {
    return fits(file, -1, &length) ? REAL(write)(file, bytes, length) : -1;
}

ssize_t pwrite(int file, const void *bytes, size_t length, off_t at) {
    return fits(file, at, &length) ? REAL(pwrite)(file, bytes, length, at) : -1;
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t at) {
    return fits(file, at, &length) ? REAL(pwrite64)(file, bytes, length, at) : -1;
}

int mkdir(const char *path, mode_t mode) {
    if (machine->room == 0 && access(path, F_OK)) return errno = ENOSPC, -1;
    return REAL(mkdir)(path, mode);
}
