package emberline.agent;

import java.lang.reflect.Modifier;
import java.util.BitSet;
import java.util.List;

/** Writes the calls of {@link Hooks} into one method. Each is given the activation, which is in the new local. */
final class Weaver {
    private static final int ACONST_NULL = 1;
    private static final int LDC_W = 19;
    private static final int ILOAD = 21;
    private static final int ISTORE = 54;
    private static final int DUP = 89;
    private static final int DUP2 = 92;
    private static final int ATHROW = 191;
    private static final int CHECKCAST = 192;
    private static final String OBJECT = "Ljava/lang/Object;";

    private final ClassFile file;
    private final ClassFile.Method method;
    private final Code code;
    private final Splicer splicer;

    Weaver(ClassFile.Method method, Code code) {
        this.method = method;
        this.code = code;
        file = code.file;
        splicer = new Splicer(method, code);
    }

    /** `recorded` is null for a method that only has some of its own calls watched. */
    Bytes finish(Site recorded) {
        if (recorded == null) {
            call(splicer.prologue, "join", "()" + OBJECT);
            variable(splicer.prologue, ISTORE, OBJECT, code.mostLocals);
        } else {
            watchEntry(recorded);
            watchReturns();
        }
        BitSet hooked = new BitSet();
        for (Code.Handler handler : code.handlers) {
            if (!isCoveredByItself(handler.target) && !hooked.get(handler.target)) {
                Bytes hook = new Bytes().u1(DUP);
                callWithActivation(hook, "caught", OBJECT);
                splicer.before[handler.target] = hook.append(splicer.before[handler.target]);
                hooked.set(handler.target);
            }
        }
        // The verifier allows no one handler around the code before and after a constructor's call of super.
        if (!method.name.equals("<init>")) {
            splicer.lastHandler = new Bytes().u1(DUP);
            callWithActivation(splicer.lastHandler, "escaped", OBJECT);
            splicer.lastHandler.u1(ATHROW);
        }
        return splicer.finish();
    }

    /** So are those of `finally` and `synchronized`. A hook there that overflowed the stack would loop for ever. */
    private boolean isCoveredByItself(int target) {
        for (Code.Handler handler : code.handlers) {
            if (handler.target == target && handler.start <= target && target < handler.end) {
                return true;
            }
        }
        return false;
    }

    private void watchEntry(Site recorded) {
        Bytes out = splicer.prologue;
        int slot = 0;
        if (Modifier.isStatic(method.access)) {
            out.u1(ACONST_NULL);
        } else {
            variable(out, ILOAD, OBJECT, slot++);
        }
        out.u1(LDC_W).u2(file.addInteger(recorded.number));
        call(out, "enter", "(" + OBJECT + "I)" + OBJECT);
        variable(out, ISTORE, OBJECT, code.mostLocals);
        putAll(out, Descriptors.parameters(method.descriptor), slot);
        callWithActivation(out, "entered", "");
    }

    private void watchReturns() {
        for (int offset = 0; offset < code.length; offset = code.next(offset)) {
            if (code.opcode(offset) >= Code.IRETURN && code.opcode(offset) <= Code.RETURN) {
                splicer.before[offset] = new Bytes();
                putResult(splicer.before[offset], Descriptors.result(method.descriptor));
                callWithActivation(splicer.before[offset], "leave", "");
            }
        }
    }

    /** The arguments wait in spare locals. The receiver stays on the stack, so a null one is described as before. */
    void watchCall(int offset, Site site) {
        List<String> types = Descriptors.parameters(site.descriptor);
        int firstSpare = code.mostLocals + 1;
        int slot = firstSpare;
        for (String type : types) {
            slot += Descriptors.slots(type);
        }
        splicer.mostLocals = Math.max(splicer.mostLocals, slot);

        Bytes before = new Bytes();
        for (int index = types.size() - 1; index >= 0; index--) {
            slot -= Descriptors.slots(types.get(index));
            variable(before, ISTORE, types.get(index), slot);
        }
        before.u1(code.opcode(offset) == Code.INVOKESTATIC ? ACONST_NULL : DUP);
        before.u1(LDC_W).u2(file.addInteger(site.number));
        callWithActivation(before, "step", OBJECT + "I");
        putAll(before, types, firstSpare);
        callWithActivation(before, "asked", "");
        for (String type : types) {
            variable(before, ILOAD, type, slot);
            slot += Descriptors.slots(type);
        }
        splicer.before[offset] = before;

        Bytes after = new Bytes();
        if (site.preparesStatement()) {
            variable(after.u1(DUP), ILOAD, OBJECT, firstSpare);
            call(after, "prepared", "(" + OBJECT + OBJECT + ")V");
        }
        putResult(after, Descriptors.result(site.descriptor));
        callWithActivation(after, "answered", "");
        if (site.opensHttpStream()) {
            String stream = Descriptors.result(site.descriptor);
            variable(after, ILOAD, OBJECT, code.mostLocals);
            call(after, "stream", "(" + OBJECT + OBJECT + ")" + OBJECT);
            after.u1(CHECKCAST).u2(file.addClass(stream.substring(1, stream.length() - 1)));
        }
        splicer.after[offset] = after;
    }

    private void putAll(Bytes out, List<String> types, int firstSlot) {
        int slot = firstSlot;
        for (String type : types) {
            variable(out, ILOAD, type, slot);
            callWithActivation(out, "put", Descriptors.isPrimitive(type) ? type : OBJECT);
            slot += Descriptors.slots(type);
        }
    }

    private void putResult(Bytes out, String type) {
        if (!type.equals("V")) {
            out.u1(Descriptors.slots(type) == 2 ? DUP2 : DUP);
            callWithActivation(out, "put", Descriptors.isPrimitive(type) ? type : OBJECT);
        }
    }

    private void callWithActivation(Bytes out, String hook, String parameters) {
        variable(out, ILOAD, OBJECT, code.mostLocals);
        call(out, hook, "(" + parameters + OBJECT + ")V");
    }

    private void call(Bytes out, String hook, String descriptor) {
        out.u1(Code.INVOKESTATIC).u2(file.addMethod("emberline/agent/Hooks", hook, descriptor));
    }

    /** Loads and stores come in the order int, long, float, double, reference. */
    private static void variable(Bytes out, int opcodeForInt, String type, int slot) {
        int opcode = opcodeForInt + (Descriptors.isPrimitive(type) ? "JFD".indexOf(type) + 1 : 4);
        if (slot > 255) {
            out.u1(Code.WIDE).u1(opcode).u2(slot);
        } else {
            out.u1(opcode).u1(slot);
        }
    }
}
