// Threads run compiled code that traps on null pointers and overflows its stack, while the collector works.

import java.util.ArrayDeque;
import java.util.stream.IntStream;

public class Busy {
    static int length(int[] array) {
        return array.length;
    }

    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    static String work(int seed) {
        var live = new ArrayDeque<int[]>();
        long sum = 0, traps = 0;
        for (int round = 1; round <= 1_000_000; round++) {
            live.add(new int[(round * seed) % 50]);
            try {
                sum += length(round % 100_000 == 0 ? null : live.getLast());
            } catch (NullPointerException expected) {
                traps++;
            }
            if (live.size() > 10_000) live.remove();
        }
        try {
            return "returned " + descend(0);
        } catch (StackOverflowError expected) {
            return sum + " after " + traps + " traps";
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        var results = new String[4];
        var threads = IntStream.range(0, 4).mapToObj(at -> new Thread(() -> results[at] = work(at + 1))).toList();
        threads.forEach(Thread::start);
        System.gc();
        for (var thread : threads) thread.join();
        System.out.println(String.join("\n", results));
    }
}
