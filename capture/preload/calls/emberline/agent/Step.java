package emberline.agent;

import java.util.ArrayList;
import java.util.List;

/** Something that a recorded call asked of others. */
final class Step {
    final Site site;
    final int depth;
    final long startNs;
    /** Null for a plain call. Else a statement's text, or a request's method and URL. */
    String title;
    /** The id of its receiver if that is a collaborator, or else zero. */
    int receiverId;
    /** Its parameters' names are looked up in this class. */
    Class<?> receiverClass;
    /** One of the calls that make up a statement or a request. A test needs it, and a reader does not. */
    boolean isPlumbing;

    final List<Node> arguments = new ArrayList<>();
    /** The answer to a request may come on another thread. Both are null until it has come. */
    volatile Node result;

    volatile Node thrown;
    volatile long durationNs = -1;

    Step(Site site, int depth, long startNs) {
        this.site = site;
        this.depth = depth;
        this.startNs = startNs;
    }

    /** A statement's time is that of all the calls which run it and fetch its rows. */
    void addTime(long ns) {
        durationNs = Math.max(0, durationNs) + ns;
    }
}
