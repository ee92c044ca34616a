package emberline.agent;

import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collection;
import java.util.ConcurrentModificationException;
import java.util.Date;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReference;

/**
 * Copies the values of one call. An object has the same id in every copy. Within one copy it is read once, which ends
 * cycles; the next copy reads it anew, since it may have changed.
 */
final class Reader {
    static final int MOST_DEPTH = 16;
    static final int MOST_ITEMS = 200;
    static final int MOST_VALUES_IN_COPY = 2000;
    static final int MOST_VALUES_IN_CALL = 20_000;

    /** How an object is held, which bears on whether it is a collaborator. */
    private enum Role {
        RECEIVER,
        FIELD_OF_RECEIVER,
        OTHER
    }

    final Shapes shapes;
    int valuesRead;

    private final Map<Object, Integer> ids = new IdentityHashMap<>();
    private final BitSet collaborators = new BitSet();
    private final BitSet inThisCopy = new BitSet();
    private Object receiver;
    private int lastValueOfCopy;

    Reader(Shapes shapes) {
        this.shapes = shapes;
    }

    /** Zero for any other object. */
    int collaboratorId(Object object) {
        Integer id = ids.get(object);
        return id != null && collaborators.get(id) ? id : 0;
    }

    /** Lets the program's objects be collected while the call waits to be written. */
    void forgetObjects() {
        ids.clear();
        receiver = null;
    }

    private void startCopy() {
        inThisCopy.clear();
        lastValueOfCopy = Math.min(MOST_VALUES_IN_CALL, valuesRead + MOST_VALUES_IN_COPY);
    }

    /** The receiver and then the arguments, as one copy. A large receiver leaves the arguments their own room. */
    List<Node> inputs(Object target, Object[] arguments, String[] types) {
        receiver = target;
        inThisCopy.clear();
        List<Node> nodes = new ArrayList<>();
        lastValueOfCopy = valuesRead + MOST_VALUES_IN_COPY;
        nodes.add(target == null ? Node.VOID : read(target, null, Role.RECEIVER, 0));
        lastValueOfCopy = valuesRead + MOST_VALUES_IN_COPY;
        for (int index = 0; index < arguments.length; index++) {
            nodes.add(read(arguments[index], types[index], Role.OTHER, 0));
        }
        return nodes;
    }

    List<Node> values(Object[] values, String[] types) {
        startCopy();
        List<Node> nodes = new ArrayList<>(values.length);
        for (int index = 0; index < values.length; index++) {
            nodes.add(read(values[index], types[index], Role.OTHER, 0));
        }
        return nodes;
    }

    /** `declared` is the name of the type that it is held as, if that is known. */
    Node value(Object value, String declared) {
        startCopy();
        return read(value, declared, Role.OTHER, 0);
    }

    private Node read(Object value, String declared, Role role, int depth) {
        valuesRead++;
        if (value == null || value instanceof String) {
            return Node.plain(value);
        }
        Shape shape = shapes.get(value.getClass());
        switch (shape.kind) {
            case PLAIN:
                Node constant = Node.plain(value);
                constant.shape = value instanceof Enum ? shapes.get(((Enum<?>) value).getDeclaringClass()) : null;
                return constant;
            case IMMUTABLE:
                return new Node(Node.Kind.PARSED, shape.name, value);
            case STATELESS:
                return new Node(Node.Kind.PARSED, shape.name, "");
            case MUTABLE_TEXT:
                Object text = shape.type == Date.class ? Long.toString(((Date) value).getTime()) : value.toString();
                return new Node(Node.Kind.PARSED, shape.name, text);
            case HTTP_REQUEST:
                return Requests.describe(value, shapes);
            case WRAPPER:
                Object wrapped = Shapes.read(shape.fields.get(0), value);
                return wrapped == null ? Node.cut("its class is not read") : read(wrapped, declared, role, depth);
            default:
                return readWithIdentity(value, shape, declared, role, depth);
        }
    }

    private Node readWithIdentity(Object value, Shape shape, String declared, Role role, int depth) {
        Integer known = ids.get(value);
        int id = known == null ? ids.size() + 1 : known;
        if (known == null) {
            ids.put(value, id);
            collaborators.set(id, isCollaborator(value, shape, declared, role));
        }
        Node node;
        if (collaborators.get(id)) {
            node = new Node(Node.Kind.COLLABORATOR, shape.name, declared == null ? "java.lang.Object" : declared);
        } else if (inThisCopy.get(id)) {
            node = new Node(Node.Kind.SAME, null, null);
        } else if (depth > MOST_DEPTH) {
            return Node.cut("it is more than " + MOST_DEPTH + " levels deep");
        } else if (valuesRead > lastValueOfCopy) {
            return Node.cut("too many values came before it");
        } else {
            inThisCopy.set(id);
            node = readContent(value, shape, role, depth + 1);
        }
        node.id = id;
        return node;
    }

    /** A collaborator is asked for things, and a test replaces it. Anything else is data, which a test builds. */
    private boolean isCollaborator(Object value, Shape shape, String declared, Role role) {
        if (shape.kind != Shape.Kind.OBJECT || value == receiver) {
            return shape.kind == Shape.Kind.OPAQUE && value != receiver;
        }
        if (shapes.reachesOutside(shape, value)) {
            return true;
        }
        if (role != Role.FIELD_OF_RECEIVER || shape.isValue || value instanceof Map || value instanceof Collection) {
            return false;
        }
        for (Class<?> implemented : shape.type.getInterfaces()) {
            if (implemented.getName().equals(declared)) {
                return true;
            }
        }
        return shape.hasBehaviour && !Modifier.isFinal(shape.type.getModifiers()) && shape.type != receiver.getClass();
    }

    private Node readContent(Object value, Shape shape, Role role, int depth) {
        try {
            switch (shape.kind) {
                case ARRAY:
                    return readArray(value, shape, depth);
                case COLLECTION:
                    return readItems((Collection<?>) value, shape, depth);
                case MAP:
                    return readEntries((Map<?, ?>) value, shape, depth);
                case HOLDER:
                    return readHolder(value, shape, depth);
                default:
                    return readFields(value, shape, role, depth);
            }
        } catch (ConcurrentModificationException | NoSuchElementException | IndexOutOfBoundsException torn) {
            return Node.cut("another thread changed it while it was read");
        }
    }

    private boolean hasRoom(int items) {
        return items < MOST_ITEMS && valuesRead <= lastValueOfCopy;
    }

    private Node readArray(Object array, Shape shape, int depth) {
        Node node = new Node(Node.Kind.ITEMS, shape.name, null);
        Class<?> component = shape.type.getComponentType();
        node.shape = Shapes.isTheJdks(component) || component.isArray() ? null : shapes.get(component);
        int length = Array.getLength(array);
        while (node.children.size() < length && hasRoom(node.children.size())) {
            node.children.add(read(Array.get(array, node.children.size()), null, Role.OTHER, depth));
        }
        node.leftOut = length - node.children.size();
        return node;
    }

    private Node readItems(Collection<?> items, Shape shape, int depth) {
        Node node = new Node(Node.Kind.ITEMS, shape.name, null);
        for (Object item : items) {
            if (!hasRoom(node.children.size())) {
                node.leftOut = Math.max(1, items.size() - node.children.size());
                break;
            }
            node.children.add(read(item, null, Role.OTHER, depth));
        }
        return node;
    }

    private Node readEntries(Map<?, ?> map, Shape shape, int depth) {
        Node node = new Node(Node.Kind.ENTRIES, shape.name, null);
        for (Map.Entry<?, ?> entry : map.entrySet()) {
            if (!hasRoom(node.children.size() / 2)) {
                node.leftOut = Math.max(1, map.size() - node.children.size() / 2);
                break;
            }
            node.children.add(read(entry.getKey(), null, Role.OTHER, depth));
            node.children.add(read(entry.getValue(), null, Role.OTHER, depth));
        }
        return node;
    }

    private Node readHolder(Object holder, Shape shape, int depth) {
        if (holder instanceof Map.Entry) {
            Node pair = new Node(Node.Kind.ENTRIES, "java.util.Map$Entry", null);
            pair.children.add(read(((Map.Entry<?, ?>) holder).getKey(), null, Role.OTHER, depth));
            pair.children.add(read(((Map.Entry<?, ?>) holder).getValue(), null, Role.OTHER, depth));
            return pair;
        }
        Node node = new Node(Node.Kind.ITEMS, shape.name, null);
        Object held = holder instanceof Optional ? ((Optional<?>) holder).orElse(null) : ((AtomicReference<?>) holder).get();
        if (held != null) {
            node.children.add(read(held, null, Role.OTHER, depth));
        }
        return node;
    }

    private Node readFields(Object object, Shape shape, Role role, int depth) {
        Node node = new Node(Node.Kind.OBJECT, shape.name, null);
        node.shape = shape;
        if (shape.kind == Shape.Kind.THROWABLE) {
            node.add("message", messageOf((Throwable) object));
            Object cause = Shapes.read(shapes.field(Throwable.class, "cause"), object);
            // One whose cause was never set has itself there.
            if (cause != null && cause != object) {
                node.add("cause", read(cause, null, Role.OTHER, depth));
            }
        }
        Role ofFields = role == Role.RECEIVER ? Role.FIELD_OF_RECEIVER : Role.OTHER;
        for (Field field : shape.fields) {
            node.add(field.getName(), read(Shapes.read(field, object), field.getType().getTypeName(), ofFields, depth));
        }
        if (shape.kind == Shape.Kind.OPAQUE || shape.hiddenState != null && shape.kind == Shape.Kind.OBJECT) {
            node.add("super", Node.cut(shape.hiddenState == null ? "its class is not read" : shape.hiddenState));
        }
        return node;
    }

    /** A class of the program may override getMessage, so it is called only where the JDK's own would run. */
    private Node messageOf(Throwable thrown) {
        try {
            Class<?> owner = thrown.getClass().getMethod("getMessage").getDeclaringClass();
            if (owner == Throwable.class || owner == NullPointerException.class) {
                return Node.plain(thrown.getMessage());
            }
        } catch (NoSuchMethodException impossible) {
            throw new IllegalStateException(impossible);
        }
        // The name marks it as what the constructor was given, which getMessage may well add to.
        Object given = Shapes.read(shapes.field(Throwable.class, "detailMessage"), thrown);
        return given == null ? Node.cut("its class works it out") : new Node(Node.Kind.PARSED, "message", given);
    }
}
