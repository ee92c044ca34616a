package emberline.agent;

import java.util.ArrayList;
import java.util.List;

/** One run of a woven method, on a thread that is in a recorded call. Nothing that goes wrong here reaches the program. */
final class Activation {
    /** Recorded calls that are nested deeper are only steps of the outer ones. */
    private static final int MOST_NESTED_CALLS = 4;

    private enum Event {
        ENTERED,
        ASKED,
        ANSWERED,
        CAUGHT,
        LEFT
    }

    private final Tracker tracker;
    /** It is higher for every method that this one calls. */
    final long serial;

    private final List<Object> values = new ArrayList<>(4);
    /** Null unless this run is a recorded call itself. */
    private Call call;
    /** The watched call that it is making, if that is a step. */
    Site site;

    Object receiver;
    /** The arguments of that call. */
    Object[] arguments;

    private Activation(Tracker tracker) {
        this.tracker = tracker;
        serial = ++tracker.activations;
    }

    static Activation joining() {
        Tracker tracker = Tracker.existing();
        return tracker == null || tracker.isBusy || tracker.calls.isEmpty() ? null : new Activation(tracker);
    }

    /** What a recorded class asks of itself is a part of the call that it is in, and no call of its own. */
    static Activation entering(Session session, Site method, Object receiver) {
        Tracker tracker = Tracker.ofThisThread();
        List<Call> calls = tracker.calls;
        boolean isInner = !calls.isEmpty() && calls.get(calls.size() - 1).method.owner.equals(method.owner);
        int number = tracker.isBusy || isInner || calls.size() >= MOST_NESTED_CALLS ? -1 : session.admit();
        if (number < 0) {
            return joining();
        }
        Activation activation = new Activation(tracker);
        activation.call = new Call(session, method, number, receiver);
        return activation;
    }

    void put(Object value) {
        if (site != null || call != null) {
            values.add(value);
        }
    }

    void entered() {
        if (call != null) {
            handle(Event.ENTERED, null);
        }
    }

    void step(Site next, Object nextReceiver) {
        // The last step has thrown, and this is in a `finally`. What it threw is seen at the next handler.
        if (site != null) {
            handle(Event.CAUGHT, null);
        }
        values.clear();
        for (Call running : tracker.calls) {
            if (running.wants(next, nextReceiver)) {
                site = next;
                receiver = nextReceiver;
            }
        }
    }

    void asked() {
        if (site != null) {
            handle(Event.ASKED, null);
        }
    }

    void answered() {
        if (site != null) {
            handle(Event.ANSWERED, null);
        }
    }

    void caught(Throwable thrown) {
        handle(Event.CAUGHT, thrown);
    }

    void leave(Throwable thrown) {
        if (thrown != null || site != null) {
            handle(Event.CAUGHT, thrown);
        }
        if (call != null) {
            handle(Event.LEFT, thrown);
        }
    }

    Object copying(Object stream) {
        Object copying = stream;
        for (Call running : tracker.calls) {
            copying = running.requests.copying(receiver, copying);
        }
        return copying;
    }

    /** Times are on a clock that stands still while the agent works. */
    private void handle(Event event, Throwable thrown) {
        long began = System.nanoTime();
        long nowNs = began - tracker.addedNs;
        tracker.isBusy = true;
        try {
            if (event == Event.ENTERED) {
                tracker.calls.add(call);
                call.begin(tracker, values.toArray(), began, nowNs);
            } else if (event == Event.LEFT) {
                // A call that was abandoned is no longer among them.
                if (tracker.calls.remove(call)) {
                    call.end(tracker, lastValue(), thrown, nowNs);
                }
                call = null;
            } else {
                tellOfStep(event, thrown, nowNs);
            }
        } catch (RuntimeException | LinkageError | VirtualMachineError failure) {
            abandonAll(failure);
        } finally {
            values.clear();
            tracker.isBusy = false;
            tracker.addedNs += System.nanoTime() - began;
        }
    }

    private void tellOfStep(Event event, Throwable thrown, long nowNs) {
        if (event == Event.ASKED) {
            arguments = values.toArray();
        }
        for (Call running : tracker.calls) {
            if (event == Event.ASKED) {
                running.asked(this, nowNs);
            } else if (event == Event.ANSWERED) {
                running.answered(this, lastValue(), nowNs);
            } else {
                running.failed(this, thrown, nowNs);
            }
        }
        if (event != Event.ASKED) {
            site = null;
        }
    }

    private Object lastValue() {
        return values.isEmpty() ? null : values.get(values.size() - 1);
    }

    private void abandonAll(Throwable failure) {
        Call[] abandoned = tracker.calls.toArray(new Call[0]);
        tracker.calls.clear();
        for (Call lost : abandoned) {
            lost.session.abandon(lost, failure);
        }
        if (call != null) {
            call.session.abandon(call, failure);
        }
        call = null;
        site = null;
    }
}
