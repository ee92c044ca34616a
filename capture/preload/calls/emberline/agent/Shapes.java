package emberline.agent;

import java.lang.instrument.Instrumentation;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Proxy;
import java.time.Clock;
import java.util.Collection;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Executor;
import java.util.regex.Pattern;

/**
 * Works out the shape of each class. A method is only ever called on an object of one of the JDK's own classes that is
 * listed here, since those call none of the program's: no toString, hashCode, getter or comparator.
 */
final class Shapes extends ClassValue<Shape> {
    private static final Pattern PLAIN =
            Pattern.compile("java\\.lang\\.(String|Boolean|Character|Byte|Short|Integer|Long|Float|Double)");
    private static final Pattern IMMUTABLE = Pattern.compile("java\\.math\\.Big(Decimal|Integer)|java\\.time\\.[A-Za-z]+"
            + "|java\\.util\\.(UUID|Locale|Currency|regex\\.Pattern)|java\\.net\\.URI|java\\.io\\.File|java\\.lang\\.Class"
            + "|sun\\.nio\\.fs\\.UnixPath|sun\\.nio\\.cs\\.\\w+");
    private static final Pattern MUTABLE_TEXT = Pattern.compile("java\\.lang\\.String(Builder|Buffer)|java\\.util\\.Date"
            + "|java\\.sql\\.(Date|Time|Timestamp)|java\\.util\\.concurrent\\.atomic\\.(Atomic(Integer|Long|Boolean)|LongAdder)");
    private static final Pattern CONTAINER = Pattern.compile("java\\.util\\.(ArrayList(\\$SubList)?|LinkedList|ArrayDeque"
            + "|Vector|Stack|PriorityQueue|Arrays\\$ArrayList|(Regular|Jumbo)EnumSet|EnumMap|Hashtable|Properties"
            + "|(Linked|Identity)?Hash(Set|Map(\\$\\w+)?)|Tree(Set|Map)|ImmutableCollections\\$\\w+"
            + "|Collections\\$(Empty|Singleton|Copies)\\w+"
            + "|concurrent\\.(ConcurrentHashMap(\\$\\w+)?|ConcurrentLinked\\w+|CopyOnWrite\\w+|ConcurrentSkipListMap))");
    private static final Pattern WRAPPER =
            Pattern.compile("java\\.util\\.Collections\\$(Unmodifiable|Synchronized|Checked)\\w+");
    private static final Pattern HOLDER = Pattern.compile("java\\.util\\.(Optional|concurrent\\.atomic\\.AtomicReference"
            + "|AbstractMap\\$Simple\\w+|KeyValueHolder|(Linked)?HashMap\\$(Node|Entry)|TreeMap\\$Entry)");
    private static final Pattern STATELESS =
            Pattern.compile("java\\.lang\\.(Object|ThreadLocal)|java\\.util\\.concurrent\\.locks\\.Reentrant(ReadWrite)?Lock");
    private static final Pattern STATELESS_PARENT = Pattern.compile(
            "java\\.lang\\.(Object|Record|Number|\\w*(Throwable|Exception|Error))|java\\.util\\.Abstract\\w+|java\\..*Exception");
    private static final Pattern OUTSIDE = Pattern.compile("javax?\\.sql\\.[A-Z]\\w+|java\\.net\\.(http\\.HttpClient|\\w*Socket"
            + "|URLConnection)|java\\.nio\\.channels\\.Channel|java\\.io\\.(File\\w+Stream|RandomAccessFile)|java\\.lang\\.Thread");
    private static final Pattern ROUTINE_METHOD = Pattern.compile("(set|with|add|remove)([A-Z].*)?|equals|compareTo");
    /** How many fields deep a database, a peer or a clock is looked for. */
    private static final int SEARCH_DEPTH = 3;

    private final Instrumentation instrumentation;
    private final Transformer transformer;

    Shapes(Instrumentation instrumentation, Transformer transformer) {
        this.instrumentation = instrumentation;
        this.transformer = transformer;
    }

    static boolean isTheJdks(Class<?> type) {
        return type.getClassLoader() == null || type.getClassLoader() == ClassLoader.getPlatformClassLoader();
    }

    @Override
    protected Shape computeValue(Class<?> type) {
        Shape shape = new Shape(type, kindOf(type));
        if (shape.kind == Shape.Kind.WRAPPER) {
            shape.fields.add(field(type, Map.class.isAssignableFrom(type) ? "m" : "c"));
        } else if (shape.kind == Shape.Kind.OBJECT || shape.kind == Shape.Kind.THROWABLE) {
            try {
                addMembers(shape, type);
            } catch (RuntimeException | LinkageError unreadable) {
                shape.hiddenState = "its class could not be read";
            }
        }
        return shape;
    }

    private static Shape.Kind kindOf(Class<?> type) {
        String name = type.getName();
        if (type.isArray()) {
            return Shape.Kind.ARRAY;
        } else if (Enum.class.isAssignableFrom(type) || PLAIN.matcher(name).matches()) {
            return Shape.Kind.PLAIN;
        } else if (Throwable.class.isAssignableFrom(type)) {
            return Shape.Kind.THROWABLE;
        } else if (!isTheJdks(type)) {
            boolean isGenerated = type.isSynthetic() || Proxy.isProxyClass(type) || name.contains("$$");
            return isGenerated || isOutside(type) ? Shape.Kind.OPAQUE : Shape.Kind.OBJECT;
        } else if (IMMUTABLE.matcher(name).matches()) {
            return Shape.Kind.IMMUTABLE;
        } else if (MUTABLE_TEXT.matcher(name).matches()) {
            return Shape.Kind.MUTABLE_TEXT;
        } else if (HOLDER.matcher(name).matches()) {
            return Shape.Kind.HOLDER;
        } else if (WRAPPER.matcher(name).matches()) {
            return Shape.Kind.WRAPPER;
        } else if (CONTAINER.matcher(name).matches() && Map.class.isAssignableFrom(type)) {
            return Shape.Kind.MAP;
        } else if (CONTAINER.matcher(name).matches() && Collection.class.isAssignableFrom(type)) {
            return Shape.Kind.COLLECTION;
        } else if (name.equals("jdk.internal.net.http.ImmutableHttpRequest")) {
            return Shape.Kind.HTTP_REQUEST;
        }
        return STATELESS.matcher(name).matches() ? Shape.Kind.STATELESS : Shape.Kind.OPAQUE;
    }

    private static boolean isOutside(Class<?> type) {
        if (type == null) {
            return false;
        }
        for (Class<?> implemented : type.getInterfaces()) {
            if (isOutside(implemented)) {
                return true;
            }
        }
        boolean isItself = type == Clock.class || type == Executor.class || OUTSIDE.matcher(type.getName()).matches();
        return isItself || isOutside(type.getSuperclass());
    }

    /** Inherited fields come first. */
    private void addMembers(Shape shape, Class<?> type) {
        if (isTheJdks(type)) {
            if (!STATELESS_PARENT.matcher(type.getName()).matches()) {
                shape.hiddenState = "what it inherits from " + type.getName() + " is not read";
            }
            return;
        }
        addMembers(shape, type.getSuperclass());
        open(type);
        for (Field field : type.getDeclaredFields()) {
            if (!Modifier.isStatic(field.getModifiers())) {
                field.setAccessible(true);
                shape.fields.add(field);
            }
        }
        for (Method method : type.getDeclaredMethods()) {
            boolean isOffered = !Modifier.isPrivate(method.getModifiers()) && !Modifier.isStatic(method.getModifiers());
            boolean takesSomething = method.getParameterCount() > 0;
            shape.isValue |= method.getName().equals("equals") && method.getParameterCount() == 1;
            shape.hasBehaviour |= isOffered && takesSomething && !ROUTINE_METHOD.matcher(method.getName()).matches();
        }
    }

    /** Opens a package to the agent alone. What the program may reach does not change. */
    private void open(Class<?> type) {
        Module own = Shapes.class.getModule();
        // Java 11 has the JDK's packages open already, but warns of their use unless that was asked for.
        if (type.getModule().isNamed()) {
            Map<String, Set<Module>> opened = Map.of(type.getPackageName(), Set.of(own));
            instrumentation.redefineModule(type.getModule(), Set.of(), Map.of(), opened, Set.of(), Map.of());
        }
    }

    /** A field of a class or of its parents. Null if this release of the JDK has none of that name. */
    Field field(Class<?> type, String name) {
        for (Class<?> owner = type; owner != null; owner = owner.getSuperclass()) {
            try {
                Field field = owner.getDeclaredField(name);
                open(owner);
                field.setAccessible(true);
                return field;
            } catch (NoSuchFieldException inParent) {
                continue;
            }
        }
        return null;
    }

    /** Null also where there is no such field. */
    static Object read(Field field, Object object) {
        try {
            return field == null ? null : field.get(object);
        } catch (IllegalAccessException closed) {
            throw new IllegalStateException(closed);
        }
    }

    /** Whether an object of the program runs statements or sends requests, or holds something that does. */
    boolean reachesOutside(Shape shape, Object object) {
        if (shape.reachesOutside == null) {
            shape.reachesOutside = search(object, SEARCH_DEPTH);
        }
        return shape.reachesOutside;
    }

    private boolean search(Object object, int depth) {
        Shape shape = get(object.getClass());
        if (shape.kind == Shape.Kind.OPAQUE) {
            return isOutside(shape.type) || Proxy.isProxyClass(shape.type);
        }
        if (shape.kind != Shape.Kind.OBJECT || shape.isValue && !shape.hasBehaviour) {
            return false;
        }
        if (transformer.reachingOutside.contains(shape.name) && shape.hasBehaviour) {
            return true;
        }
        for (Field field : shape.fields) {
            Object held = depth == 0 || field.isSynthetic() ? null : read(field, object);
            if (held != null && search(held, depth - 1)) {
                return true;
            }
        }
        return false;
    }
}
