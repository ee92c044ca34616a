package emberline.agent;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;

/** How the objects of one class are read. */
final class Shape {
    enum Kind {
        /** A boxed primitive, a string or an enum's constant. */
        PLAIN,
        /** It cannot change, so its text can be taken later. */
        IMMUTABLE,
        MUTABLE_TEXT,
        ARRAY,
        COLLECTION,
        MAP,
        /** An Optional, an AtomicReference or a pair. */
        HOLDER,
        /** It passes every call on to the object in its one field. */
        WRAPPER,
        THROWABLE,
        HTTP_REQUEST,
        /** A lock, or a bare Object. */
        STATELESS,
        /** It can be called, but not copied: a lambda, a proxy, a connection, or most other things of the JDK. */
        OPAQUE,
        /** A class of the program. */
        OBJECT
    }

    final Class<?> type;
    final String name;
    final Kind kind;
    /** With those that it inherits, as far as they are not the JDK's. */
    final List<Field> fields = new ArrayList<>();

    /** Set where some of its state is in none of these fields. It is a reason. */
    String hiddenState;
    /** A record, or a class that defines equals. */
    boolean isValue;
    /** Whether it has methods that do more than get and set. */
    boolean hasBehaviour;
    /** Worked out from the first object that is met. */
    Boolean reachesOutside;

    Shape(Class<?> type, Kind kind) {
        this.type = type;
        this.kind = kind;
        name = type.getTypeName();
    }
}
