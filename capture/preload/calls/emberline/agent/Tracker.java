package emberline.agent;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** What one thread is recording. */
final class Tracker {
    private static final ThreadLocal<Tracker> OF_THREAD = new ThreadLocal<>();

    /** Outermost first. Each step is told to all of them. */
    final List<Call> calls = new ArrayList<>();
    /** Set while the agent works. A class loader may then run woven code, which is none of the program's doing. */
    boolean isBusy;
    /** All the time that the agent has taken from this thread. */
    long addedNs;

    long activations;
    private int threadId = -1;

    /** Null for a thread that has never been in a recorded call. */
    static Tracker existing() {
        return OF_THREAD.get();
    }

    static Tracker ofThisThread() {
        if (OF_THREAD.get() == null) {
            OF_THREAD.set(new Tracker());
        }
        return OF_THREAD.get();
    }

    /** The kernel's, or zero if it is not known. Of a virtual thread, that of its first carrier. */
    int threadId() {
        if (threadId < 0) {
            try {
                threadId = Integer.parseInt(Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName().toString());
            } catch (IOException | RuntimeException hidden) {
                threadId = 0;
            }
        }
        return threadId;
    }
}
