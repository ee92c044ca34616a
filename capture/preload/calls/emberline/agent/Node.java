package emberline.agent;

import java.util.ArrayList;
import java.util.List;

/** A copy of a value, as it was at one moment. It holds none of the program's objects but those that cannot change. */
final class Node {
    enum Kind {
        VOID,
        /** Null, a boxed primitive, a string or an enum's constant. */
        PLAIN,
        /** One of the JDK's that its text stands for, such as a date. */
        PARSED,
        ITEMS,
        /** Its children are keys and values in turn. */
        ENTRIES,
        OBJECT,
        COLLABORATOR,
        /** An object that the same copy holds already. */
        SAME,
        CUT
    }

    static final Node VOID = new Node(Kind.VOID, null, null);

    final Kind kind;
    final String className;
    /** Of a collaborator, the type that it is held as. Of a value that was cut, the reason. */
    final Object value;

    final List<Node> children;
    /** Set for a class of the program. */
    Shape shape;

    int id;
    int leftOut;
    /** As a field, a column or an argument. */
    String name;

    Node(Kind kind, String className, Object value) {
        this.kind = kind;
        this.className = className;
        this.value = value;
        children = kind == Kind.ITEMS || kind == Kind.ENTRIES || kind == Kind.OBJECT ? new ArrayList<>() : List.of();
    }

    static Node plain(Object value) {
        return new Node(Kind.PLAIN, null, value);
    }

    static Node cut(String reason) {
        return new Node(Kind.CUT, null, reason);
    }

    Node named(String newName) {
        name = newName;
        return this;
    }

    Node add(String childName, Node child) {
        children.add(child.named(childName));
        return this;
    }

    /** Null unless it is a string. */
    String text() {
        return kind == Kind.PLAIN && value instanceof String ? (String) value : null;
    }
}
