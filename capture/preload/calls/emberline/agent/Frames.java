package emberline.agent;

import java.lang.reflect.Modifier;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * Rewrites a method's StackMapTable for a {@link Splicer}. The inserted code has no jumps, so no frame has to be worked
 * out: each of the compiler's is moved, and gains the new local variable.
 */
final class Frames {
    // The tags of the verifier's types. Here a type is its tag, with its operand above the lowest byte.
    private static final int TOP = 0;
    private static final int INTEGER = 1;
    private static final int FLOAT = 2;
    private static final int DOUBLE = 3;
    private static final int LONG = 4;
    private static final int UNINITIALIZED_THIS = 6;
    private static final int OBJECT = 7;
    private static final int UNINITIALIZED = 8;
    // The first byte of a frame.
    private static final int SAME_WITH_STACK = 64;
    private static final int FIRST_RESERVED = 128;
    private static final int SAME_WITH_STACK_EXTENDED = 247;
    private static final int SAME_EXTENDED = 251;
    private static final int FULL = 255;

    private final ClassFile.Method method;
    private final Code code;
    private final ClassFile file;
    private final int[] labels;
    private final int[] places;
    private final Bytes out = new Bytes();
    private int count;
    private int lastPlace = -1;

    Frames(ClassFile.Method method, Code code, int[] labels, int[] places) {
        this.method = method;
        this.code = code;
        this.labels = labels;
        this.places = places;
        file = code.file;
    }

    /** The table is null for a method that has none. */
    Bytes move(ClassFile.Attribute table, boolean hasLastHandler) {
        if (table != null) {
            moveAll(ByteBuffer.wrap(file.bytes, table.start, table.end - table.start));
        }
        if (hasLastHandler) {
            write(labels[code.length], List.of(), List.of(objectOf("java/lang/Throwable")));
        }
        return new Bytes().u2(count).append(out);
    }

    private void moveAll(ByteBuffer in) {
        List<Integer> locals = localsAtEntry();
        int offset = -1;
        for (int left = in.getChar(); left > 0; left--) {
            int kind = in.get() & 0xff;
            offset += 1 + (kind < FIRST_RESERVED ? kind % SAME_WITH_STACK : in.getChar());
            List<Integer> stack = List.of();
            if (kind == FULL) {
                locals = readTypes(in, in.getChar());
                stack = readTypes(in, in.getChar());
            } else if (kind > SAME_EXTENDED) {
                locals.addAll(readTypes(in, kind - SAME_EXTENDED));
            } else if (kind > SAME_WITH_STACK_EXTENDED) {
                locals.subList(locals.size() - (SAME_EXTENDED - kind), locals.size()).clear();
            } else if (kind >= SAME_WITH_STACK) {
                stack = readTypes(in, 1);
            }
            write(labels[offset], locals, stack);
        }
    }

    private List<Integer> localsAtEntry() {
        List<Integer> locals = new ArrayList<>();
        if (!Modifier.isStatic(method.access)) {
            locals.add(method.name.equals("<init>") ? UNINITIALIZED_THIS : file.thisClass() << 8 | OBJECT);
        }
        for (String type : Descriptors.parameters(method.descriptor)) {
            locals.add(typeOf(type));
        }
        return locals;
    }

    private int typeOf(String descriptor) {
        switch (descriptor.charAt(0)) {
            case 'L':
                return objectOf(descriptor.substring(1, descriptor.length() - 1));
            case '[':
                return objectOf(descriptor);
            case 'F':
                return FLOAT;
            case 'D':
                return DOUBLE;
            case 'J':
                return LONG;
            default:
                return INTEGER;
        }
    }

    private int objectOf(String className) {
        return file.addClass(className) << 8 | OBJECT;
    }

    private List<Integer> readTypes(ByteBuffer in, int wanted) {
        List<Integer> types = new ArrayList<>();
        while (types.size() < wanted) {
            int tag = in.get();
            int operand = tag == OBJECT || tag == UNINITIALIZED ? in.getChar() : 0;
            // An object that is not yet initialised is named by the offset of its `new`.
            types.add((tag == UNINITIALIZED ? places[operand] : operand) << 8 | tag);
        }
        return types;
    }

    private void write(int place, List<Integer> ownLocals, List<Integer> stack) {
        List<Integer> locals = new ArrayList<>(ownLocals);
        int slots = 0;
        for (int type : locals) {
            slots += type == LONG || type == DOUBLE ? 2 : 1;
        }
        for (; slots < code.mostLocals; slots++) {
            locals.add(TOP);
        }
        locals.add(objectOf("java/lang/Object"));
        out.u1(FULL).u2(place - lastPlace - 1);
        writeTypes(locals);
        writeTypes(stack);
        lastPlace = place;
        count++;
    }

    private void writeTypes(List<Integer> types) {
        out.u2(types.size());
        for (int type : types) {
            int tag = type & 0xff;
            out.u1(tag);
            if (tag == OBJECT || tag == UNINITIALIZED) {
                out.u2(type >> 8);
            }
        }
    }
}
