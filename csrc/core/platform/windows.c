// Windows 10 and later, on x86-64.
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <malloc.h>
#include <stdio.h>
#include <windows.h>

#include "core/platform/platform.h"

_Static_assert(sizeof(Mutex) == sizeof(SRWLOCK) && sizeof(Condition) == sizeof(CONDITION_VARIABLE),
               "the header declares these by their size");

void lock_mutex(Mutex *mutex) {
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void unlock_mutex(Mutex *mutex) {
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void await_condition(Condition *condition, Mutex *mutex) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

bool await_condition_for(Condition *condition, Mutex *mutex, int64_t nanoseconds) {
    return SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex,
                                     (DWORD)divide_up(nanoseconds, 1000000), 0);
}

void signal_condition(Condition *condition) {
    WakeConditionVariable((CONDITION_VARIABLE *)condition);
}

static DWORD WINAPI enter_thread(void *run) {
    ((void (*)(void))run)();
    return 0;
}

bool start_thread(void (*run)(void)) {
    HANDLE thread = CreateThread(NULL, 0, enter_thread, (void *)run, 0, NULL);
    if (thread)
        CloseHandle(thread);
    return thread != NULL;
}

uintptr_t current_thread(void) {
    return GetCurrentThreadId();
}

// Fiber-local storage is the kind that releases its values.
ThreadKey create_thread_key(void (*release)(void *)) {
    return FlsAlloc(release);
}

void *thread_value(ThreadKey key) {
    return FlsGetValue(key);
}

bool set_thread_value(ThreadKey key, void *value) {
    return FlsSetValue(key, value);
}

int64_t current_process(void) {
    return GetCurrentProcessId();
}

void after_fork(void (*handler)(void)) {
    (void)handler;
}

int64_t monotonic_nanoseconds(void) {
    return (int64_t)GetTickCount64() * 1000000; // in steps of up to 16 ms
}

void sleep_briefly(void) {
    Sleep(1);
}

void *map_pages(size_t bytes) {
    return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void unmap_pages(void *pages, size_t bytes) {
    (void)bytes;
    VirtualFree(pages, 0, MEM_RELEASE);
}

void *allocate_aligned(size_t alignment, size_t bytes) {
    return _aligned_malloc(bytes, alignment);
}

void free_aligned(void *block) {
    _aligned_free(block);
}

int64_t physical_memory(void) {
    MEMORYSTATUSEX status = {sizeof status};
    GlobalMemoryStatusEx(&status);
    return (int64_t)status.ullTotalPhys;
}

// A process that spans several groups of 64 processors has an empty mask.
int64_t usable_processors(void) {
    DWORD_PTR allowed, all;
    if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed)
        return __builtin_popcountll(allowed);
    return GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

void name_machine(char name[64]) {
    (void)snprintf(name, 64, "AMD64");
}

// Neither the current folder nor PATH is searched, since anyone may have put a library there.
void *open_shared_library(const char *name) {
    return LoadLibraryExA(name, NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
}

void *find_symbol(void *library, const char *name) {
    return (void *)GetProcAddress(library, name);
}

// The system's own words would be in the user's code page, and messages are UTF-8.
const char *library_error(void) {
    static _Thread_local char text[32];
    DWORD code = GetLastError();
    (void)snprintf(text, sizeof text, "Windows error %lu", code);
    return code == ERROR_MOD_NOT_FOUND ? "it was not found" : text;
}
#endif
