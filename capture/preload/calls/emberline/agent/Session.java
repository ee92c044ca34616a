package emberline.agent;

import java.io.IOException;
import java.lang.instrument.Instrumentation;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/** One recording, from rewriting the classes to putting them back. A JVM can have several, one after another. */
public final class Session {
    private static final long WRITE_INTERVAL_NS = 50_000_000;
    /** Bounds the memory in calls that wait to be written. Past it, the thread that adds one writes them. */
    private static final int MOST_WAITING_VALUES = 500_000;

    /** Null unless calls are being recorded. */
    static volatile Session current;

    final Settings settings;
    final Shapes shapes;
    final Statements statements = new Statements();

    private final Transformer transformer;
    private final Log log;
    private final AtomicInteger begun = new AtomicInteger();
    private final AtomicInteger waitingValues = new AtomicInteger();
    private final Set<Call> running = ConcurrentHashMap.newKeySet();
    private final Queue<Call> ended = new ConcurrentLinkedQueue<>();
    private final Set<String> problems = ConcurrentHashMap.newKeySet();
    private final Thread shutdownHook = new Thread(this::finish, "emberline-exit");
    private volatile boolean isFull;
    private boolean isFinished;

    private Session(Settings settings, Instrumentation instrumentation) {
        this.settings = settings;
        transformer = new Transformer(this, instrumentation);
        shapes = new Shapes(instrumentation, transformer);
        log = new Log(this);
    }

    public static synchronized void start(String settingsPath, Instrumentation instrumentation) throws IOException {
        Session session = new Session(new Settings(Path.of(settingsPath)), instrumentation);
        if (current != null && Files.exists(current.settings.file)) {
            if (!current.settings.file.equals(session.settings.file)) {
                session.note("unavailable", "Another recording of calls is going on in this JVM.");
                session.finish();
            }
            return;
        }
        if (current != null) {
            current.finish();
            current.transformer.uninstall();
        }
        current = session;
        session.transformer.install();
        session.log.writeStart();
        Runtime.getRuntime().addShutdownHook(session.shutdownHook);
        Thread writer = new Thread(session::writeUntilEnd, "emberline-calls");
        writer.setDaemon(true);
        writer.start();
    }

    /** The number of a new call, or -1 if no more are recorded. */
    int admit() {
        int number = isFull ? -1 : begun.getAndIncrement();
        if (number >= settings.mostCalls) {
            note("limited", "Only the first " + settings.mostCalls + " calls were recorded. --max-calls raises that.");
            isFull = true;
            return -1;
        }
        return number;
    }

    void begin(Call call) {
        running.add(call);
    }

    void end(Call call) {
        ended.add(call);
        running.remove(call);
        if (waitingValues.addAndGet(call.reader.valuesRead) > MOST_WAITING_VALUES) {
            writeEnded();
        }
    }

    /** Tells the user, once. The kind is one of the recorder's caveats on calls. */
    void note(String kind, String message) {
        if (problems.size() < 20 && problems.add(message)) {
            log.writeProblem(kind, message);
        }
    }

    /** Leaves out a call that the agent itself has failed in. */
    void abandon(Call call, Throwable cause) {
        running.remove(call);
        note("missing", "Some calls are left out, since recording them met a " + cause.getClass().getName() + ".");
    }

    private void writeUntilEnd() {
        Tracker.ofThisThread().isBusy = true;
        while (Files.exists(settings.file) && !(isFull && running.isEmpty())) {
            LockSupport.parkNanos(WRITE_INTERVAL_NS);
            writeEnded();
        }
        synchronized (Session.class) {
            if (current == this) {
                current = null;
                transformer.uninstall();
            }
        }
        finish();
        try {
            Runtime.getRuntime().removeShutdownHook(shutdownHook);
        } catch (IllegalStateException ignored) {
            // The JVM is ending.
        }
    }

    private synchronized void writeEnded() {
        for (Call call = ended.poll(); call != null; call = ended.poll()) {
            waitingValues.addAndGet(-call.reader.valuesRead);
            write(call, true);
        }
        log.flush();
    }

    private void write(Call call, boolean hasEnded) {
        if (log.isFull()) {
            note("limited", "The recorded values reached " + Log.MOST_MEGABYTES + " MB, so later calls are left out.");
            isFull = true;
            return;
        }
        try {
            log.writeCall(call, hasEnded);
        } catch (RuntimeException | LinkageError | StackOverflowError error) {
            abandon(call, error);
        }
    }

    private synchronized void finish() {
        if (isFinished) {
            return;
        }
        isFinished = true;
        isFull = true;
        Tracker.ofThisThread().isBusy = true;
        Call[] unfinished = running.toArray(new Call[0]);
        writeEnded();
        for (Call call : unfinished) {
            if (!call.isWritten) {
                write(call, false);
            }
        }
        log.close();
    }
}
