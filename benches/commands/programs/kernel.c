// Code that names no address, so that it can be run from anywhere.
unsigned kernel(unsigned *table, unsigned rounds) {
    unsigned state = 1, sum = 0;
    for (unsigned round = 0; round < rounds; round++) {
        state = state * 1103515245 + 12345;
        table[round & 1023] += state >> 16;
        if (round % 8 == 0) sum += table[state >> 22];
    }
    return sum;
}
