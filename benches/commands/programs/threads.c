// threads LIVE ROUNDS: in each round, starts that many threads, which all wait for the last.
#include <pthread.h>
#include <stdlib.h>

static pthread_barrier_t barrier;

static void *wait_for_all(void *unused) {
    pthread_barrier_wait(&barrier);
    return unused;
}

int main(int count, char **words) {
    int live = atoi(words[1]);
    pthread_t *threads = calloc(live, sizeof *threads);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 10);
    pthread_barrier_init(&barrier, 0, live + 1);
    for (int round = atoi(words[2]); round > 0; round--) {
        for (int at = 0; at < live; at++)
            if (pthread_create(&threads[at], &attributes, wait_for_all, 0)) return 1;
        wait_for_all(0);
        for (int at = 0; at < live; at++) pthread_join(threads[at], 0);
    }
}
