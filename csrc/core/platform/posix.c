// Linux and macOS.
#ifndef _WIN32
#define _GNU_SOURCE // NOLINT(*-reserved-identifier, cert-dcl*): for the affinity mask
#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "core/platform/platform.h"

enum { SECOND = 1000 * 1000 * 1000 };

static int64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

void lock_mutex(Mutex *mutex) {
    pthread_mutex_lock(mutex);
}

void unlock_mutex(Mutex *mutex) {
    pthread_mutex_unlock(mutex);
}

void await_condition(Condition *condition, Mutex *mutex) {
    pthread_cond_wait(condition, mutex); // NOLINT(*-spuriously-wake-up*, cert-con*): callers loop
}

bool await_condition_for(Condition *condition, Mutex *mutex, int64_t nanoseconds) {
    int64_t end = read_clock(CLOCK_REALTIME) + nanoseconds;
    struct timespec until = {end / SECOND, end % SECOND};
    return pthread_cond_timedwait(condition, mutex, &until) == 0;
}

void signal_condition(Condition *condition) {
    pthread_cond_signal(condition);
}

static void *enter_thread(void *run) {
    ((void (*)(void))run)();
    return NULL;
}

bool start_thread(void (*run)(void)) {
    sigset_t all, previous; // a thread begins with its creator's mask
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, enter_thread, (void *)run) == 0;
    if (started)
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return started;
}

uintptr_t current_thread(void) {
    return (uintptr_t)pthread_self();
}

ThreadKey create_thread_key(void (*release)(void *)) {
    ThreadKey key;
    pthread_key_create(&key, release);
    return key;
}

void *thread_value(ThreadKey key) {
    return pthread_getspecific(key);
}

bool set_thread_value(ThreadKey key, void *value) {
    return pthread_setspecific(key, value) == 0;
}

int64_t current_process(void) {
    return getpid();
}

void after_fork(void (*handler)(void)) {
    pthread_atfork(NULL, NULL, handler);
}

int64_t monotonic_nanoseconds(void) {
    return read_clock(CLOCK_MONOTONIC);
}

void sleep_briefly(void) {
    nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL);
}

void *map_pages(size_t bytes) {
    void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void unmap_pages(void *pages, size_t bytes) {
    munmap(pages, bytes);
}

void *allocate_aligned(size_t alignment, size_t bytes) {
    return aligned_alloc(alignment, bytes);
}

void free_aligned(void *block) {
    free(block);
}

int64_t physical_memory(void) {
    return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

int64_t usable_processors(void) {
#ifdef __linux__
    cpu_set_t allowed[64]; // room for 65,536 processors
    if (sched_getaffinity(0, sizeof allowed, allowed) == 0)
        return CPU_COUNT_S(sizeof allowed, allowed);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

void name_machine(char name[64]) {
    struct utsname system;
    uname(&system);
    (void)snprintf(name, 64, "%.63s", system.machine);
}

void *open_shared_library(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

void *find_symbol(void *library, const char *name) {
    return dlsym(library, name);
}

const char *library_error(void) {
    return dlerror();
}
#endif
