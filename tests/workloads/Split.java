package sample;

/** Spends 60%, 30% and 10% of its time in three methods, for as many seconds as it is told. */
public class Split {
    static long heavy(long state) {
        for (long turn = 0; turn < 6000000; turn++) state = state * state + turn; // the hot line
        return state;
    }

    static long medium(long state) {
        for (long turn = 0; turn < 3000000; turn++) state = state * state + turn;
        return state;
    }

    static long light(long state) {
        for (long turn = 0; turn < 1000000; turn++) state = state * state + turn;
        return state;
    }

    public static void main(String[] arguments) {
        long state = 3, end = System.nanoTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);
        while (System.nanoTime() < end) {
            state = heavy(state);
            state = medium(state);
            state = light(state);
        }
        if (state == 42) System.out.println("lucky");
    }
}
