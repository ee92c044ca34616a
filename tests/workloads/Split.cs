// Spends 60%, 30% and 10% of its time in three methods, for as many seconds as it is told.
namespace Work;

static class Split {
    static long Heavy(long state) {
        for (long turn = 0; turn < 6000000; turn += 2) state = (state * state + turn) * state * state + turn; // the hot line
        return state;
    }

    static long Medium(long state) {
        for (long turn = 0; turn < 3000000; turn += 2) state = (state * state + turn) * state * state + turn;
        return state;
    }

    static long Light(long state) {
        for (long turn = 0; turn < 1000000; turn += 2) state = (state * state + turn) * state * state + turn;
        return state;
    }

    static void Main(string[] arguments) {
        long state = 3, end = System.Environment.TickCount64 + 1000 * long.Parse(arguments[0]);
        while (System.Environment.TickCount64 < end) state = Light(Medium(Heavy(state)));
        if (state == 42) System.Console.WriteLine("lucky");
    }
}
