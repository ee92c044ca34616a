// Two hot lines in a method that is called from two lines, each timed. See tests/src/lines.rs.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Work {
    static class Lines {
        const int ThreadClock = 3;
        static long firstLineNs, secondLineNs, firstCallNs, secondCallNs;

        struct Time { public long Seconds, Nanoseconds; }

        [DllImport("libc")]
        static extern int clock_gettime(int clock, out Time time);

        [MethodImpl(MethodImplOptions.NoInlining)]
        static long ThreadNs() {
            clock_gettime(ThreadClock, out Time time);
            return time.Seconds * 1000000000 + time.Nanoseconds;
        }

        static long Spin(long state, long turns) {
            long beganNs = ThreadNs();
            for (long turn = 0; turn < 3 * turns; turn++) state = state * state + turn; // first hot line
            long betweenNs = ThreadNs();
            for (long turn = 0; turn < turns; turn++) state = state * state - turn; // second hot line
            firstLineNs += betweenNs - beganNs;
            secondLineNs += ThreadNs() - betweenNs;
            return state;
        }

        static long Drive(long state, double untilNs) {
            var random = new Random(1);
            while (ThreadNs() < untilNs) {
                long turns = random.Next(100000, 300000);
                long beganNs = ThreadNs();
                state = Spin(state, turns); // first call
                long betweenNs = ThreadNs();
                state = Spin(state, 3 * turns); // second call
                firstCallNs += betweenNs - beganNs;
                secondCallNs += ThreadNs() - betweenNs;
            }
            return state;
        }

        static void Main(string[] arguments) {
            long state = Drive(3, 5e8);
            Console.WriteLine("ready");
            Drive(state, 5e8 + 1e9 * double.Parse(arguments[0]));
            Console.WriteLine(
                $"{{\"first hot line\": {firstLineNs}, \"second hot line\": {secondLineNs}, " +
                $"\"first call\": {firstCallNs}, \"second call\": {secondCallNs}}}");
        }
    }
}
