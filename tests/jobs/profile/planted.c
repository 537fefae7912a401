/* Spends a known share of its time in a pglz_decompress that mostly calls libc's memmove. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static char buffer[1 << 16];
static volatile size_t length = sizeof buffer / 2;
static volatile unsigned sum;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) void pglz_decompress(void) {
    for (int turn = 0; turn < 10000; turn++)
        memmove(buffer + length, buffer, length);
}

__attribute__((noinline)) void other_work(void) {
    for (int turn = 0; turn < 5000000; turn++)
        sum += turn;
}

int main(int count, char **arguments) {
    double wanted = atof(arguments[1]), seconds = atof(arguments[2]);
    double start = now(), inside = 0, spent;
    while ((spent = now() - start) < seconds) {
        if (inside < wanted * spent) {
            pglz_decompress();
            inside += now() - start - spent;
        } else {
            other_work();
        }
    }
    fprintf(stderr, "share=%f\n", inside / spent);
    return 0;
}
