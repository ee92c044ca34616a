// Allocates arrays once the recorder has had time to ask for events. Prints their bytes, by the runtime's own count.
public static class Heaps {
    static object[] rows = new object[100000];

    static void Keep() {
        for (int row = 0; row < rows.Length; row++) {
            rows[row] = new long[125]; // the kept
        }
    }

    public static void Main() {
        System.Threading.Thread.Sleep(1000);
        long before = System.GC.GetAllocatedBytesForCurrentThread();
        Keep();
        System.Console.WriteLine(System.GC.GetAllocatedBytesForCurrentThread() - before);
    }
}
