// Two hot lines in a method that is called from two lines, each timed. See tests/src/lines.rs.
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Random;

public class Lines {
    static final long[] spent = new long[4];
    static final ThreadMXBean clock = ManagementFactory.getThreadMXBean();
    static long kept;

    static void work(int turns) {
        long state = 3;
        long began = clock.getCurrentThreadCpuTime();
        for (int turn = 0; turn < 3 * turns; turn++) state = state * state + turn; // first hot line
        long between = clock.getCurrentThreadCpuTime();
        for (int turn = 0; turn < turns; turn++) state = state * state - turn; // second hot line
        spent[0] += between - began;
        spent[1] += clock.getCurrentThreadCpuTime() - between;
        kept += state;
    }

    static void drive(double untilSeconds) {
        Random random = new Random();
        while (clock.getCurrentThreadCpuTime() < 1e9 * untilSeconds) {
            int turns = 100000 + random.nextInt(200000);
            long began = clock.getCurrentThreadCpuTime();
            work(turns); // first call
            long between = clock.getCurrentThreadCpuTime();
            work(3 * turns); // second call
            spent[2] += between - began;
            spent[3] += clock.getCurrentThreadCpuTime() - between;
        }
    }

    public static void main(String[] arguments) {
        drive(0.5);
        System.out.println("ready");
        drive(0.5 + Double.parseDouble(arguments[0]));
        System.out.printf(
            "{\"first hot line\": %d, \"second hot line\": %d, \"first call\": %d, \"second call\": %d}%n",
            spent[0], spent[1], spent[2], spent[3]);
    }
}
