package emberline.agent;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.stream.Stream;

/** One recorded call, while it runs and until it is written. */
final class Call {
    static final int MOST_STEPS = 1000;
    private static final int MOST_CALLERS = 16;
    private static final StackWalker WALKER = StackWalker.getInstance();

    /** A watched call that has not come back yet. */
    private static final class Open {
        long serial;
        long startNs;
        boolean isDriver;
        /** The call as it was made. Null if it is not kept. */
        Step plain;
        /** The statement or request that it is a part of, if any. */
        Step whole;
    }

    final Session session;
    final Site method;
    final int number;
    final Reader reader;
    final Queries queries = new Queries(this);
    final Requests requests = new Requests(this);
    final List<Step> steps = new ArrayList<>();
    int stepsLeftOut;

    String threadName;
    int threadId;
    long monotonicNs;
    long durationNs;
    long addedNs;
    /** Innermost first. The writer looks their names up. */
    final List<StackWalker.StackFrame> callers = new ArrayList<>();

    boolean hasAllCallers;
    /** The receiver and then the arguments, as they were before and after. */
    List<Node> inputs;

    List<Node> inputsAfter;
    Node result;
    Node thrown;
    boolean isWritten;
    /** The recorded call that this one is in, if any. What is a secret there is one here too. */
    Call outer;

    private final List<Open> open = new ArrayList<>();
    /** They ended by an exception that has not been seen yet. */
    private final List<Step> awaitingCause = new ArrayList<>();

    private Object receiver;
    private Object[] arguments;
    private long startNs;

    Call(Session session, Site method, int number, Object receiver) {
        this.session = session;
        this.method = method;
        this.number = number;
        this.receiver = receiver;
        reader = new Reader(session.shapes);
    }

    void begin(Tracker tracker, Object[] given, long realNs, long nowNs) {
        arguments = given;
        monotonicNs = realNs;
        startNs = nowNs;
        addedNs = -tracker.addedNs;
        outer = tracker.calls.size() > 1 ? tracker.calls.get(tracker.calls.size() - 2) : null;
        threadName = Thread.currentThread().getName();
        threadId = tracker.threadId();
        inputs = reader.inputs(receiver, arguments, method.parameterTypes);
        hasAllCallers = WALKER.walk(this::takeCallers);
        session.begin(this);
    }

    private boolean takeCallers(Stream<StackWalker.StackFrame> stack) {
        Iterator<StackWalker.StackFrame> frames = stack.iterator();
        // The first frame that is not the agent's is the recorded method's own.
        String className = frames.next().getClassName();
        while (className.startsWith("emberline.agent.")) {
            className = frames.next().getClassName();
        }
        while (callers.size() < MOST_CALLERS && frames.hasNext()) {
            callers.add(frames.next());
        }
        return !frames.hasNext();
    }

    void end(Tracker tracker, Object value, Throwable failure, long nowNs) {
        durationNs = nowNs - startNs;
        // Only the outermost call counts it, so that the sum over all calls holds it once.
        addedNs = tracker.calls.isEmpty() ? addedNs + tracker.addedNs : 0;
        if (failure != null) {
            thrown = reader.value(failure, null);
        } else {
            result = method.isVoid() ? Node.VOID : reader.value(value, method.resultType);
        }
        inputsAfter = reader.inputs(receiver, arguments, method.parameterTypes);
        receiver = null;
        arguments = null;
        reader.forgetObjects();
        queries.forgetObjects();
        requests.forgetObjects();
        session.end(this);
    }

    boolean wants(Site site, Object target) {
        boolean isInDriver = !open.isEmpty() && open.get(open.size() - 1).isDriver;
        return !isInDriver && (site.kind != Site.Kind.CALL || reader.collaboratorId(target) != 0);
    }

    /** Null once there are too many. */
    Step newStep(Site site, long nowNs) {
        if (steps.size() >= MOST_STEPS) {
            stepsLeftOut++;
            return null;
        }
        Step step = new Step(site, open.size(), nowNs - startNs);
        steps.add(step);
        return step;
    }

    void asked(Activation activation, long nowNs) {
        Site site = activation.site;
        Object target = activation.receiver;
        if (!wants(site, target)) {
            return;
        }
        Open made = new Open();
        made.serial = activation.serial;
        made.startNs = nowNs;
        made.isDriver = site.kind == Site.Kind.SQL || site.kind == Site.Kind.HTTP;
        if (site.kind == Site.Kind.SQL) {
            made.whole = queries.asked(site, target, activation.arguments, nowNs);
        } else if (site.kind == Site.Kind.HTTP) {
            made.whole = requests.asked(site, target, activation.arguments, nowNs);
        }
        // Beneath a collaborator a test replaces nothing, so there the single calls of a driver are of no use.
        if (!made.isDriver || open.isEmpty() && reader.collaboratorId(target) != 0) {
            made.plain = newStep(site, nowNs);
        }
        if (made.plain != null) {
            made.plain.isPlumbing = made.isDriver;
            made.plain.receiverId = reader.collaboratorId(target);
            made.plain.receiverClass = target == null ? null : target.getClass();
            made.plain.arguments.addAll(reader.values(activation.arguments, site.parameterTypes));
        }
        open.add(made);
    }

    void answered(Activation activation, Object value, long nowNs) {
        closeFrom(activation.serial + 1, nowNs);
        if (open.isEmpty() || open.get(open.size() - 1).serial != activation.serial) {
            return;
        }
        Open made = close(nowNs);
        Site site = activation.site;
        if (made.plain != null) {
            made.plain.result = site.isVoid() ? Node.VOID : reader.value(value, site.resultType);
        }
        if (site.kind == Site.Kind.SQL) {
            queries.answered(site, activation.receiver, activation.arguments, value);
        } else if (site.kind == Site.Kind.HTTP && made.whole != null) {
            requests.answered(made.whole, site, activation.receiver, value);
        }
    }

    /** An exception has reached a method. `failure` is null if it is not known yet. */
    void failed(Activation activation, Throwable failure, long nowNs) {
        closeFrom(activation.serial, nowNs);
        if (failure != null && !awaitingCause.isEmpty()) {
            for (Step step : awaitingCause) {
                step.thrown = reader.value(failure, null);
            }
            awaitingCause.clear();
        }
    }

    private void closeFrom(long serial, long nowNs) {
        while (!open.isEmpty() && open.get(open.size() - 1).serial >= serial) {
            Open made = close(nowNs);
            for (Step step : new Step[] {made.plain, made.whole}) {
                if (step != null) {
                    step.thrown = Node.cut("it was caught where that could not be seen");
                    awaitingCause.add(step);
                }
            }
        }
    }

    private Open close(long nowNs) {
        Open made = open.remove(open.size() - 1);
        for (Step step : new Step[] {made.plain, made.whole}) {
            if (step != null) {
                step.addTime(nowNs - made.startNs);
            }
        }
        return made;
    }
}
