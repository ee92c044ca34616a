// Spends time in each kind of member that the compiler renames, and in the framework. It ends by being killed.
using System;
using System.Runtime.CompilerServices;
using System.Threading.Tasks;

namespace Work {
    class Box<T> {
        public long State = 3;

        public Box() {
            for (long turn = 0; turn < 1000000; turn++) State = State * State + turn;
        }
    }

    static class Members {
        const MethodImplOptions Optimised = MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization;

        static long Mix(long state) {
            for (long turn = 0; turn < 1000000; turn++) state = state * state + turn;
            return state;
        }

        static long Mix(string[] texts) {
            long state = 0;
            for (int turn = 0; turn < 300; turn++) state += string.Join(",", texts).Split(',').Length;
            return state;
        }

        static async Task<long> MixAsync(long state) {
            state += await Task.FromResult(1);
            for (long turn = 0; turn < 1000000; turn++) state = state * state + turn; // after the await
            return state;
        }

        // These two are too small to be given a frame.
        [MethodImpl(Optimised)]
        static double Leaf(double x) => Math.Sqrt(Math.Sqrt(Math.Sqrt(x + 2)));

        [MethodImpl(Optimised)]
        static double Wrapper(double x) => Leaf(x) + 1;

        [MethodImpl(Optimised)]
        static double Roots(double x) {
            for (int turn = 0; turn < 100000; turn++) x = Wrapper(x);
            return x;
        }

        // The first result stays on the IL stack, so the runtime's map has only the first of the two lines.
        static long Chain(long state) {
            long first = Mix(state); // kept on the stack
            return Library.Spin(first); // left out of the map
        }

        static void Main() {
            Func<long, long> lambda = state => {
                for (long turn = 0; turn < 1000000; turn++) state = state * state + turn;
                return state;
            };
            var texts = new string[100];
            Array.Fill(texts, "text");
            Console.WriteLine("ready");
            for (long state = 3; ; state += (long)Roots(2)) {
                state = lambda(new Box<string>().State) + Chain(state) + Mix(texts) + MixAsync(state).Result;
            }
        }
    }
}
