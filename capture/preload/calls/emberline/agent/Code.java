package emberline.agent;

import java.util.ArrayList;
import java.util.List;

/** The parts of a method's Code attribute. An offset counts from its first instruction. */
final class Code {
    static final int IINC = 132;
    static final int IFEQ = 153;
    static final int JSR = 168;
    static final int TABLESWITCH = 170;
    static final int LOOKUPSWITCH = 171;
    static final int IRETURN = 172;
    static final int RETURN = 177;
    static final int GETFIELD = 180;
    static final int PUTFIELD = 181;
    static final int INVOKEVIRTUAL = 182;
    static final int INVOKESTATIC = 184;
    static final int INVOKEINTERFACE = 185;
    static final int WIDE = 196;
    static final int IFNULL = 198;
    static final int IFNONNULL = 199;
    static final int GOTO_W = 200;
    static final int JSR_W = 201;
    /** The length of each instruction, by its opcode, in rows of twenty. Zero where it varies. */
    private static final String LENGTHS = "11111111111111112323"
            + "32222211111111111111"
            + "11111111111111222221"
            + "11111111111111111111"
            + "11111111111111111111"
            + "11111111111111111111"
            + "11111111111131111111"
            + "11111111111113333333"
            + "33333333320011111133"
            + "33333553231133110433"
            + "55";

    /** A row of the exception table. */
    static final class Handler {
        int start;
        int end;
        int target;
        /** Zero catches everything. */
        int type;
    }

    final ClassFile file;
    final int mostStack;
    final int mostLocals;
    final int length;
    /** Where the first instruction is in the file. */
    final int start;

    final List<Handler> handlers = new ArrayList<>();
    final List<ClassFile.Attribute> attributes;

    Code(ClassFile file, ClassFile.Attribute attribute) {
        this.file = file;
        mostStack = file.u2(attribute.start);
        mostLocals = file.u2(attribute.start + 2);
        length = file.in.getInt(attribute.start + 4);
        start = attribute.start + 8;
        int at = start + length + 2;
        for (int left = file.u2(start + length); left > 0; left--) {
            Handler handler = new Handler();
            handler.start = file.u2(at);
            handler.end = file.u2(at + 2);
            handler.target = file.u2(at + 4);
            handler.type = file.u2(at + 6);
            handlers.add(handler);
            at += 8;
        }
        attributes = file.attributesAt(at);
    }

    int opcode(int offset) {
        return file.bytes[start + offset] & 0xff;
    }

    int s4(int offset) {
        return file.in.getInt(start + offset);
    }

    /** A switch's table starts at the next multiple of four. */
    static int tableOf(int offset) {
        return (offset + 4) & ~3;
    }

    int next(int offset) {
        int table = tableOf(offset);
        switch (opcode(offset)) {
            case TABLESWITCH:
                return table + 12 + 4 * (s4(table + 8) - s4(table + 4) + 1);
            case LOOKUPSWITCH:
                return table + 8 + 8 * s4(table + 4);
            case WIDE:
                return offset + (opcode(offset + 1) == IINC ? 6 : 4);
            default:
                return offset + LENGTHS.charAt(opcode(offset)) - '0';
        }
    }

    /** Zero if it is not known. */
    int lineOf(int offset) {
        int line = 0;
        int nearest = -1;
        for (ClassFile.Attribute table : attributes) {
            for (int at = table.start + 2; table.name.equals("LineNumberTable") && at < table.end; at += 4) {
                if (file.u2(at) <= offset && file.u2(at) > nearest) {
                    nearest = file.u2(at);
                    line = file.u2(at + 2);
                }
            }
        }
        return line;
    }

    /** Whether all that it does is to get or to set one field. */
    boolean isAccessor() {
        return length == 5 && opcode(1) == GETFIELD || length == 6 && opcode(2) == PUTFIELD;
    }
}
