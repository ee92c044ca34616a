package emberline.agent;

import java.util.List;

/**
 * Puts straight runs of instructions into a method, and moves all that refers to an offset. The method gains one local
 * variable, an Object, which the prologue must set.
 */
final class Splicer {
    /** What the inserted code may have on the stack beyond the method's own. */
    private static final int EXTRA_STACK = 4;

    private static final int FIRST_VERSION_WITH_FRAMES = 50;

    /** It runs once, and is outside every handler and loop. */
    final Bytes prologue = new Bytes();
    /** By the offset of the instruction that they stand around. A jump to that goes to the code before it. */
    final Bytes[] before;

    final Bytes[] after;
    /** Runs with whatever the method throws on the stack. Null for none. */
    Bytes lastHandler;

    int mostLocals;

    private final ClassFile file;
    private final ClassFile.Method method;
    private final Code code;
    /** By old offset: the new one of the code before the instruction, and of the instruction itself. */
    private final int[] labels;

    private final int[] places;

    Splicer(ClassFile.Method method, Code code) {
        this.method = method;
        this.code = code;
        file = code.file;
        mostLocals = code.mostLocals + 1;
        before = new Bytes[code.length];
        after = new Bytes[code.length];
        labels = new int[code.length + 1];
        places = new int[code.length + 1];
    }

    /** The content of the new Code attribute. */
    Bytes finish() {
        // The first pass only finds the places. No instruction's length depends on where it jumps.
        writeInstructions(false);
        Bytes instructions = writeInstructions(true).append(lastHandler);
        Bytes out = new Bytes().u2(code.mostStack + EXTRA_STACK).u2(mostLocals);
        out.u2(0).u2(instructions.size()).append(instructions);

        int end = labels[code.length];
        out.u2(code.handlers.size() + (lastHandler == null ? 0 : 1));
        for (Code.Handler handler : code.handlers) {
            out.u2(labels[handler.start]).u2(labels[handler.end]).u2(labels[handler.target]).u2(handler.type);
        }
        if (lastHandler != null) {
            out.u2(labels[0]).u2(end).u2(end).u2(0);
        }
        return out.append(writeAttributes(code.attributes, instructions.size()));
    }

    private Bytes writeInstructions(boolean knowsPlaces) {
        Bytes out = new Bytes().append(prologue);
        for (int offset = 0; offset < code.length; offset = code.next(offset)) {
            labels[offset] = out.size();
            out.append(before[offset]);
            places[offset] = out.size();
            writeInstruction(out, offset, knowsPlaces);
            out.append(after[offset]);
        }
        labels[code.length] = out.size();
        return out;
    }

    private void writeInstruction(Bytes out, int offset, boolean knowsPlaces) {
        int opcode = code.opcode(offset);
        if (opcode >= Code.IFEQ && opcode <= Code.JSR || opcode == Code.IFNULL || opcode == Code.IFNONNULL) {
            out.u1(opcode).s2(jump(offset, file.in.getShort(code.start + offset + 1), knowsPlaces));
        } else if (opcode == Code.GOTO_W || opcode == Code.JSR_W) {
            out.u1(opcode).u4(jump(offset, code.s4(offset + 1), knowsPlaces));
        } else if (opcode == Code.TABLESWITCH || opcode == Code.LOOKUPSWITCH) {
            out.u1(opcode);
            while (out.size() % 4 != 0) {
                out.u1(0);
            }
            for (int word = 0; Code.tableOf(offset) + 4 * word < code.next(offset); word++) {
                // Both start with the default. Then come two bounds and jumps, or a count and pairs of key and jump.
                boolean isJump = word == 0 || word > 2 && (opcode == Code.TABLESWITCH || word % 2 == 1);
                int value = code.s4(Code.tableOf(offset) + 4 * word);
                out.u4(isJump ? jump(offset, value, knowsPlaces) : value);
            }
        } else {
            out.append(file.bytes, code.start + offset, code.start + code.next(offset));
        }
    }

    private int jump(int offset, int distance, boolean knowsPlaces) {
        return knowsPlaces ? labels[offset + distance] - places[offset] : 0;
    }

    /** Any other attribute may hold offsets that we do not know of, and the JVM does without it. */
    private Bytes writeAttributes(List<ClassFile.Attribute> attributes, int length) {
        Bytes out = new Bytes();
        int count = 0;
        for (ClassFile.Attribute attribute : attributes) {
            Bytes content = null;
            if (attribute.name.equals("LineNumberTable")) {
                content = moveLines(attribute);
            } else if (attribute.name.startsWith("LocalVariable")) {
                content = moveVariables(attribute, length);
            }
            if (content != null) {
                out.u2(file.addText(attribute.name)).u4(content.size()).append(content);
                count++;
            }
        }
        if (file.majorVersion() >= FIRST_VERSION_WITH_FRAMES) {
            Frames frames = new Frames(method, code, labels, places);
            Bytes content = frames.move(ClassFile.find(attributes, "StackMapTable"), lastHandler != null);
            out.u2(file.addText("StackMapTable")).u4(content.size()).append(content);
            count++;
        }
        return new Bytes().u2(count).append(out);
    }

    /** What began at the first instruction takes in the prologue. */
    private int startOf(int offset) {
        return offset == 0 ? 0 : labels[offset];
    }

    private Bytes moveLines(ClassFile.Attribute table) {
        Bytes out = new Bytes().u2(file.u2(table.start));
        for (int at = table.start + 2; at < table.end; at += 4) {
            out.u2(startOf(file.u2(at))).u2(file.u2(at + 2));
        }
        return out;
    }

    private Bytes moveVariables(ClassFile.Attribute table, int length) {
        Bytes out = new Bytes().u2(file.u2(table.start));
        for (int at = table.start + 2; at < table.end; at += 10) {
            int start = startOf(file.u2(at));
            int end = Math.min(length, labels[file.u2(at) + file.u2(at + 2)]);
            out.u2(start).u2(end - start).append(file.bytes, at + 4, at + 10);
        }
        return out;
    }
}
