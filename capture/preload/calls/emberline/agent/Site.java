package emberline.agent;

import java.lang.ref.WeakReference;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/** A recorded method, or an instruction that calls something. Woven code names it by its number. */
final class Site {
    enum Kind {
        /** It is a step only if its receiver turns out to be a collaborator. */
        CALL,
        SQL,
        HTTP,
        CLOCK,
        RANDOM
    }

    /** Code that has these among its classes' names may reach a database or a peer. */
    static final String[] OUTSIDE = {
        "java/sql/", "javax/sql/", "java/net/http/", "java/net/HttpURLConnection", "java/net/URLConnection",
        "javax/net/ssl/HttpsURLConnection"
    };

    static final String[] CLOCKS = {"java/time/", "java/lang/System", "java/util/UUID", "java/lang/Math"};

    private static final List<String> JDBC_TYPES = List.of(
            "java.sql.Connection",
            "java.sql.Statement",
            "java.sql.PreparedStatement",
            "java.sql.CallableStatement",
            "java.sql.ResultSet",
            "javax.sql.DataSource");
    /** The JDK's other classes are values, or plumbing that no test would replace. */
    private static final List<String> JDK_COLLABORATORS = List.of(
            "java.util.function.",
            "java.util.concurrent.Callable",
            "java.util.concurrent.Executor",
            "java.util.concurrent.ScheduledExecutor",
            "java.util.concurrent.Future",
            "java.util.concurrent.CompletableFuture",
            "java.util.Random",
            "java.util.random.",
            "java.util.Comparator",
            "java.security.SecureRandom",
            "java.lang.Runnable",
            "java.time.Clock",
            "java.time.InstantSource");

    /** It never shrinks, since a method that is running keeps its woven code after a recording's end. */
    private static final Map<Integer, Site> ALL = new ConcurrentHashMap<>();

    private static final AtomicInteger COUNT = new AtomicInteger();

    final int number = COUNT.getAndIncrement();
    final Kind kind;
    /** The method that is called, or recorded. */
    final String owner;

    final String name;
    final String descriptor;
    final String[] parameterTypes;
    final String resultType;
    /** Where it stands. */
    final Place place;

    // These are known only of a recorded method.
    String[] parameterNames;
    int access;
    WeakReference<ClassLoader> loader;
    boolean isOverloaded;

    Site(Kind kind, ClassFile.Reference called, Place place) {
        this.kind = kind;
        this.place = place;
        owner = called.owner;
        name = called.name;
        descriptor = called.descriptor;
        parameterTypes = Descriptors.parameterNames(descriptor);
        resultType = Descriptors.name(Descriptors.result(descriptor));
        ALL.put(number, this);
    }

    static Site numbered(int number) {
        return ALL.get(number);
    }

    /** Null for a call that can be no step. */
    static Kind kindOf(ClassFile.Reference called, boolean isStatic) {
        String owner = called.owner;
        if (isStatic) {
            return kindOfStatic(owner, called.name);
        }
        if (JDBC_TYPES.contains(owner)) {
            return Kind.SQL;
        }
        if (owner.equals("java.net.http.HttpClient") || owner.equals("java.net.http.HttpResponse")) {
            return Kind.HTTP;
        }
        if (owner.endsWith("URLConnection") && owner.startsWith("java")) {
            return Kind.HTTP;
        }
        for (String start : JDK_COLLABORATORS) {
            if (owner.startsWith(start)) {
                return Kind.CALL;
            }
        }
        return owner.startsWith("java.") || owner.startsWith("[") ? null : Kind.CALL;
    }

    private static Kind kindOfStatic(String owner, String name) {
        boolean isSystemClock = name.equals("currentTimeMillis") || name.equals("nanoTime");
        if (owner.startsWith("java.time.") && name.equals("now") || owner.equals("java.lang.System") && isSystemClock) {
            return Kind.CLOCK;
        }
        boolean isUuid = owner.equals("java.util.UUID") && name.equals("randomUUID");
        return isUuid || owner.equals("java.lang.Math") && name.equals("random") ? Kind.RANDOM : null;
    }

    boolean isVoid() {
        return resultType.equals("void");
    }

    boolean preparesStatement() {
        return kind == Kind.SQL && name.startsWith("prepare");
    }

    boolean opensHttpStream() {
        return kind == Kind.HTTP && name.startsWith("get") && name.endsWith("Stream");
    }
}
