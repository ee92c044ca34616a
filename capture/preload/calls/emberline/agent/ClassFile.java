package emberline.agent;

import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A class file, as chapter 4 of the JVM's specification lays it out. Only what is asked for is decoded. */
final class ClassFile {
    private static final int UTF8 = 1;
    private static final int INTEGER = 3;
    private static final int LONG = 5;
    private static final int DOUBLE = 6;
    private static final int CLASS = 7;
    private static final int METHOD_REFERENCE = 10;
    private static final int NAME_AND_TYPE = 12;
    /** By tag: the bytes that follow it. Zero for a tag that does not exist, or whose entries vary. */
    private static final int[] ENTRY_BYTES = {0, 0, 0, 4, 4, 8, 8, 2, 2, 4, 4, 4, 4, 0, 0, 3, 2, 4, 4, 2, 2};

    private static final int POOL_START = 10;

    /** Where an attribute's content starts and ends. */
    static final class Attribute {
        String name;
        int start;
        int end;
    }

    static final class Method {
        int access;
        String name;
        String descriptor;
        List<Attribute> attributes;
    }

    /** A method that an instruction calls. */
    static final class Reference {
        String owner;
        String name;
        String descriptor;
    }

    final byte[] bytes;
    final ByteBuffer in;
    private final int[] entries;
    private final int poolEnd;
    private final Bytes addedEntries = new Bytes();
    private final Map<String, Integer> addedIndexes = new HashMap<>();
    private List<Method> methods;
    private List<Attribute> attributes;

    ClassFile(byte[] bytes) {
        this.bytes = bytes;
        in = ByteBuffer.wrap(bytes);
        entries = new int[u2(POOL_START - 2)];
        int at = POOL_START;
        for (int index = 1; index < entries.length; index++) {
            entries[index] = at;
            int tag = bytes[at];
            if (tag != UTF8 && ENTRY_BYTES[tag] == 0) {
                throw new IllegalArgumentException("a constant of an unknown kind");
            }
            at += 1 + (tag == UTF8 ? 2 + u2(at + 1) : ENTRY_BYTES[tag]);
            if (tag == LONG || tag == DOUBLE) {
                index++;
            }
        }
        poolEnd = at;
    }

    /** The file that a loaded class came from. Null for one that was generated. */
    static ClassFile of(Class<?> type) {
        try (InputStream stream = type.getResourceAsStream("/" + type.getName().replace('.', '/') + ".class")) {
            return stream == null ? null : new ClassFile(stream.readAllBytes());
        } catch (IOException | RuntimeException unreadable) {
            return null;
        }
    }

    int u2(int at) {
        return in.getChar(at);
    }

    int majorVersion() {
        return u2(6);
    }

    String text(int index) {
        try {
            return new DataInputStream(new ByteArrayInputStream(bytes, entries[index] + 1, bytes.length)).readUTF();
        } catch (IOException damaged) {
            throw new UncheckedIOException(damaged);
        }
    }

    /** With dots. */
    String className(int index) {
        return text(u2(entries[index] + 1)).replace('/', '.');
    }

    int thisClass() {
        return u2(poolEnd + 2);
    }

    String superName() {
        return className(u2(poolEnd + 4));
    }

    /** Whether the name of any class that it refers to starts with one of some texts, which are in ASCII. */
    boolean mentions(String[] starts) {
        for (int entry : entries) {
            if (entry > 0 && bytes[entry] == CLASS) {
                int name = entries[u2(entry + 1)] + 1;
                for (String start : starts) {
                    if (startsWith(name, start)) {
                        return true;
                    }
                }
            }
        }
        return false;
    }

    private boolean startsWith(int name, String start) {
        int same = 0;
        while (same < start.length() && same < u2(name) && bytes[name + 2 + same] == start.charAt(same)) {
            same++;
        }
        return same == start.length();
    }

    Reference reference(int index) {
        int nameAndType = entries[u2(entries[index] + 3)];
        Reference reference = new Reference();
        reference.owner = className(u2(entries[index] + 1));
        reference.name = text(u2(nameAndType + 1));
        reference.descriptor = text(u2(nameAndType + 3));
        return reference;
    }

    List<Method> methods() {
        if (methods == null) {
            int interfaces = u2(poolEnd + 6);
            in.position(poolEnd + 8 + 2 * interfaces);
            // Fields are laid out as methods are.
            readMembers();
            methods = readMembers();
            attributes = attributesAt(in.position());
        }
        return methods;
    }

    private List<Method> readMembers() {
        List<Method> members = new ArrayList<>();
        for (int left = in.getChar(); left > 0; left--) {
            Method member = new Method();
            member.access = in.getChar();
            member.name = text(in.getChar());
            member.descriptor = text(in.getChar());
            member.attributes = attributesAt(in.position());
            members.add(member);
        }
        return members;
    }

    /** Reads a count and that many attributes, and leaves the buffer's position behind them. */
    List<Attribute> attributesAt(int at) {
        List<Attribute> found = new ArrayList<>();
        in.position(at);
        for (int left = in.getChar(); left > 0; left--) {
            Attribute attribute = new Attribute();
            attribute.name = text(in.getChar());
            int length = in.getInt();
            attribute.start = in.position();
            attribute.end = attribute.start + length;
            in.position(attribute.end);
            found.add(attribute);
        }
        return found;
    }

    static Attribute find(List<Attribute> attributes, String name) {
        for (Attribute attribute : attributes) {
            if (attribute.name.equals(name)) {
                return attribute;
            }
        }
        return null;
    }

    /** Empty if it names none. */
    String sourceFile() {
        methods();
        Attribute attribute = find(attributes, "SourceFile");
        return attribute == null ? "" : text(u2(attribute.start));
    }

    /** Null where the class was compiled with neither -parameters nor -g. */
    String[] parameterNames(Method method) {
        List<String> types = Descriptors.parameters(method.descriptor);
        String[] names = new String[types.size()];
        Attribute listed = find(method.attributes, "MethodParameters");
        if (listed != null && bytes[listed.start] == names.length) {
            for (int index = 0; index < names.length; index++) {
                int name = u2(listed.start + 1 + 4 * index);
                names[index] = name == 0 ? null : text(name);
            }
        }
        Attribute code = find(method.attributes, "Code");
        Attribute variables = code == null ? null : find(new Code(this, code).attributes, "LocalVariableTable");
        int slot = java.lang.reflect.Modifier.isStatic(method.access) ? 0 : 1;
        for (int index = 0; index < names.length; index++) {
            for (int row = 0; variables != null && row < u2(variables.start); row++) {
                int at = variables.start + 2 + 10 * row;
                if (u2(at) == 0 && u2(at + 8) == slot) {
                    names[index] = text(u2(at + 4));
                }
            }
            if (names[index] == null) {
                return null;
            }
            slot += Descriptors.slots(types.get(index));
        }
        return names;
    }

    int addText(String text) {
        return add("text " + text, new Bytes().u1(UTF8).utf8(text));
    }

    int addInteger(int value) {
        return add("integer " + value, new Bytes().u1(INTEGER).u4(value));
    }

    /** The name has slashes, or is an array's descriptor. */
    int addClass(String name) {
        return add("class " + name, new Bytes().u1(CLASS).u2(addText(name)));
    }

    int addMethod(String owner, String name, String descriptor) {
        Bytes pair = new Bytes().u1(NAME_AND_TYPE).u2(addText(name)).u2(addText(descriptor));
        int nameAndType = add("pair " + name + descriptor, pair);
        Bytes entry = new Bytes().u1(METHOD_REFERENCE).u2(addClass(owner)).u2(nameAndType);
        return add("method " + owner + name + descriptor, entry);
    }

    private int add(String key, Bytes entry) {
        Integer index = addedIndexes.get(key);
        if (index == null) {
            index = entries.length + addedIndexes.size();
            addedIndexes.put(key, index);
            addedEntries.append(entry);
        }
        return index;
    }

    /** The file with its added constants, and with other content in some attributes, which come in its order. */
    byte[] with(Map<Attribute, Bytes> replaced) {
        Bytes out = new Bytes().append(bytes, 0, POOL_START - 2).u2(entries.length + addedIndexes.size());
        out.append(bytes, POOL_START, poolEnd).append(addedEntries);
        int copied = poolEnd;
        for (Map.Entry<Attribute, Bytes> entry : replaced.entrySet()) {
            out.append(bytes, copied, entry.getKey().start - 4).u4(entry.getValue().size()).append(entry.getValue());
            copied = entry.getKey().end;
        }
        return out.append(bytes, copied, bytes.length).toArray();
    }
}
