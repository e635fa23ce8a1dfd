public class Loop {
    public static void main(String[] arguments) {
        int[] table = new int[1024];
        int state = 1;
        for (int i = 0; i < 200_000_000; i++) {
            state = state * 1103515245 + 12345;
            table[i & 1023] += state >>> 16;
        }
        System.out.println(table[7]);
    }
}
