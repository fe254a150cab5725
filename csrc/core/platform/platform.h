// All that the library asks of the operating system. Either posix.c or windows.c defines it.
#pragma once

#include "core/base/common.h"

#ifdef _WIN32
// An SRWLOCK and a CONDITION_VARIABLE. <windows.h> would bring in names that clash with ours.
typedef struct {
    void *state;
} Mutex, Condition;
typedef unsigned long ThreadKey;
#define EXPORTED __declspec(dllexport)
#define MUTEX_INITIALIZER {0}
#define CONDITION_INITIALIZER {0}
#else
#include <pthread.h>

typedef pthread_mutex_t Mutex;
typedef pthread_cond_t Condition;
typedef pthread_key_t ThreadKey;
#define EXPORTED __attribute__((visibility("default")))
#define MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define CONDITION_INITIALIZER PTHREAD_COND_INITIALIZER
#endif

// Threads.

void lock_mutex(Mutex *mutex);
void unlock_mutex(Mutex *mutex);

// A wait may end early. The second returns false if its time ran out.
void await_condition(Condition *condition, Mutex *mutex);
bool await_condition_for(Condition *condition, Mutex *mutex, int64_t nanoseconds);
void signal_condition(Condition *condition);

// A thread that nobody joins, and that takes no signals. False if the system refuses it.
bool start_thread(void (*run)(void));
uintptr_t current_thread(void);

// A key names a value of each thread, NULL at first, which is released when that thread ends.
ThreadKey create_thread_key(void (*release)(void *));
void *thread_value(ThreadKey key);
bool set_thread_value(ThreadKey key, void *value);

// Processes.

int64_t current_process(void);

// The handler runs in the child of each fork. Windows has no forks.
void after_fork(void (*handler)(void));

// Time.

int64_t monotonic_nanoseconds(void);

// For 50 microseconds, or the least that the system can.
void sleep_briefly(void);

// Memory. Allocations give NULL when it runs out.

// Pages of zeros, which cost nothing until they are touched.
void *map_pages(size_t bytes);
void unmap_pages(void *pages, size_t bytes);

// The size is a multiple of the alignment. free() cannot take these blocks.
void *allocate_aligned(size_t alignment, size_t bytes);
void free_aligned(void *block);

// The machine.

int64_t physical_memory(void);
int64_t usable_processors(void);

// As Python's platform.machine() gives it.
void name_machine(char name[64]);

// Shared libraries, which stay open. After a NULL, library_error() says why.

void *open_shared_library(const char *name);
void *find_symbol(void *library, const char *name);
const char *library_error(void);
