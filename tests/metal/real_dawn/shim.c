// What the macOS Dawn needs of Darwin's C library, where Linux's differs. imports.py says which is which.
#include <errno.h>
#include <pthread.h>
#include <string.h>

void* return_argument(void* argument) { return argument; }
long return_zero(void) { return 0; }
long return_one(void) { return 1; }
void clear_bytes(void* start, size_t size) { memset(start, 0, size); }
int* error_number(void) { return &errno; }
unsigned __int128 divide(unsigned __int128 a, unsigned __int128 b) { return a / b; }
unsigned __int128 modulo(unsigned __int128 a, unsigned __int128 b) { return a % b; }

void run_once(long* state, void* context, void (*function)(void*)) {
  if (*state != ~0l) function(context);
  *state = ~0l;
}

// Darwin's mutex is a signature and then zeros, which have room for one of Linux's.
void lock(char* mutex) { pthread_mutex_lock((pthread_mutex_t*)(mutex + 8)); }
void unlock(char* mutex) { pthread_mutex_unlock((pthread_mutex_t*)(mutex + 8)); }
// Dawn only compiles here, and so never waits. A wait would fail the test.
void notify(void* condition) {}

// These two must keep every register but rax. One thread at a time is in Dawn, so all share its variables.
__attribute__((visibility("hidden"))) char thread_variables[4096];
__asm__(
    ".pushsection .text\n"
    ".globl thread_variable, check_stack\n"
    ".type thread_variable, @function\n"
    ".type check_stack, @function\n"
    "thread_variable: lea thread_variables(%rip), %rax\n"
    "  add 16(%rdi), %rax\n"
    "check_stack: ret\n"
    ".popsection\n");
