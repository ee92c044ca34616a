// Keeps some arrays and drops others. Prints the bytes of each, by the JVM's own count.
public class Heaps {
    static Object[] rows = new Object[100_000];
    static volatile Object last;

    static void keep() {
        for (int row = 0; row < rows.length; row++) {
            rows[row] = new long[125]; // the kept
        }
    }

    static void churn() {
        for (int turn = 0; turn < 1_000_000; turn++) {
            last = new String[50]; // the garbage
        }
    }

    public static void main(String[] arguments) {
        var threads = (com.sun.management.ThreadMXBean) java.lang.management.ManagementFactory.getThreadMXBean();
        long before = threads.getCurrentThreadAllocatedBytes();
        keep();
        long between = threads.getCurrentThreadAllocatedBytes();
        churn();
        long after = threads.getCurrentThreadAllocatedBytes();
        System.out.println("{\"keep\": " + (between - before) + ", \"churn\": " + (after - between) + "}");
    }
}
