package emberline.agent;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.instrument.UnmodifiableClassException;
import java.lang.ref.WeakReference;
import java.lang.reflect.Modifier;
import java.security.ProtectionDomain;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Decides what is woven. A recorded class has all its calls watched that could be a collaborator's. The program's other
 * classes have only JDBC, HTTP and the clock, and libraries only the first two. Any other method stays as it is.
 */
final class Transformer implements ClassFileTransformer {
    private static final int BRIDGE_OR_SYNTHETIC = 0x1040;
    /** Drivers and pools call JDBC's interfaces too, but only beneath a statement that has been seen already. */
    private static final List<String> DRIVERS = List.of(
            "org.h2.", "org.hsqldb.", "org.apache.derby.", "org.sqlite.", "org.postgresql.", "com.mysql.",
            "org.mariadb.", "oracle.", "com.microsoft.sqlserver.", "com.zaxxer.hikari.");

    private final Session session;
    private final Settings settings;
    private final Instrumentation instrumentation;
    private final Set<String> woven = ConcurrentHashMap.newKeySet();
    /** The classes from which recorded ones inherit. They call collaborators on their behalf. */
    private final Set<String> parents = ConcurrentHashMap.newKeySet();
    /** The classes whose own code runs statements or sends requests. */
    final Set<String> reachingOutside = ConcurrentHashMap.newKeySet();

    Transformer(Session session, Instrumentation instrumentation) {
        this.session = session;
        this.instrumentation = instrumentation;
        settings = session.settings;
    }

    /** Each class that is woven anew loses its compiled code, so the loaded ones are first looked at in their files. */
    void install() {
        instrumentation.addTransformer(this, true);
        Class<?>[] loaded = instrumentation.getAllLoadedClasses();
        for (Class<?> type : loaded) {
            if (isCandidate(type) && settings.mayRecordIn(type.getName())) {
                retransform(type);
            }
        }
        for (Class<?> type : loaded) {
            if (isCandidate(type) && !settings.mayRecordIn(type.getName())) {
                ClassFile file = ClassFile.of(type);
                if (file != null && transform(type.getClassLoader(), type.getName(), type, null, file.bytes) != null) {
                    retransform(type);
                }
            }
        }
    }

    void uninstall() {
        instrumentation.removeTransformer(this);
        for (Class<?> type : instrumentation.getAllLoadedClasses()) {
            if (woven.contains(type.getName())) {
                retransform(type);
            }
        }
    }

    private boolean isCandidate(Class<?> type) {
        return !Shapes.isTheJdks(type) && instrumentation.isModifiableClass(type);
    }

    private void retransform(Class<?> type) {
        try {
            instrumentation.retransformClasses(type);
        } catch (UnmodifiableClassException | RuntimeException | LinkageError | InternalError refused) {
            // A class that was loaded but can never be linked is refused too, and has no calls to miss.
            if (settings.mayRecordIn(type.getName())) {
                session.note("missing", "The JVM refused to change " + type.getName() + ": " + refused + ".");
            }
        }
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> old, ProtectionDomain domain, byte[] bytes) {
        if (loader == null || name == null || loader == ClassLoader.getPlatformClassLoader()) {
            return null;
        }
        String className = name.replace('/', '.');
        try {
            byte[] changed = weave(loader, className, new ClassFile(bytes));
            if (changed == null || !seesHooks(loader, className)) {
                return null;
            }
            woven.add(className);
            return changed;
        } catch (RuntimeException unreadable) {
            if (settings.mayRecordIn(className)) {
                session.note("missing", className + " could not be changed to record its calls: " + unreadable + ".");
            }
            return null;
        }
    }

    /** Some class loaders, such as OSGi's, keep the boot class path from their classes. */
    private boolean seesHooks(ClassLoader loader, String className) {
        try {
            return Class.forName(Hooks.class.getName(), false, loader) == Hooks.class;
        } catch (ClassNotFoundException | LinkageError hidden) {
            session.note("missing", "The loader of " + className + " does not let it reach the package emberline.agent.");
            return false;
        }
    }

    private byte[] weave(ClassLoader loader, String className, ClassFile file) {
        boolean watchesAll = settings.mayRecordIn(className) || parents.contains(className);
        boolean isOwn = watchesAll || settings.isOwn(className);
        if (!watchesAll && (isDriver(className) || !file.mentions(Site.OUTSIDE) && !(isOwn && file.mentions(Site.CLOCKS)))) {
            return null;
        }
        if (watchesAll && settings.isOwn(file.superName())) {
            parents.add(file.superName());
        }
        Map<ClassFile.Attribute, Bytes> replaced = new LinkedHashMap<>();
        for (ClassFile.Method method : file.methods()) {
            ClassFile.Attribute attribute = ClassFile.find(method.attributes, "Code");
            if (attribute == null || method.name.equals("<clinit>") && !file.mentions(Site.OUTSIDE)) {
                continue;
            }
            Code code = new Code(file, attribute);
            Site recorded = watchesAll ? recordedSite(className, method, code) : null;
            if (recorded != null) {
                recorded.loader = new WeakReference<>(loader);
            }
            Weaver weaver = new Weaver(method, code);
            boolean hasSteps = watchCalls(className, method, code, weaver, watchesAll, isOwn);
            try {
                if (hasSteps || recorded != null) {
                    replaced.put(attribute, weaver.finish(recorded));
                }
            } catch (IllegalArgumentException tooLarge) {
                session.note("missing", className + "." + method.name + " is too large to have its calls recorded.");
            }
        }
        return replaced.isEmpty() ? null : file.with(replaced);
    }

    private static boolean isDriver(String className) {
        for (String start : DRIVERS) {
            if (className.startsWith(start)) {
                return true;
            }
        }
        return false;
    }

    /** Says whether there was any to watch. */
    private boolean watchCalls(
            String className, ClassFile.Method method, Code code, Weaver weaver, boolean watchesAll, boolean isOwn) {
        boolean hasSteps = false;
        for (int offset = 0; offset < code.length; offset = code.next(offset)) {
            int opcode = code.opcode(offset);
            if (opcode != Code.INVOKEVIRTUAL && opcode != Code.INVOKEINTERFACE && opcode != Code.INVOKESTATIC) {
                continue;
            }
            ClassFile.Reference called = code.file.reference(code.file.u2(code.start + offset + 1));
            Site.Kind kind = Site.kindOf(called, opcode == Code.INVOKESTATIC);
            boolean isOutside = kind == Site.Kind.SQL || kind == Site.Kind.HTTP;
            boolean isWanted = kind == Site.Kind.CALL ? watchesAll && !called.owner.equals(className) : isOwn;
            if (isOutside) {
                reachingOutside.add(className);
            }
            if (isOutside || kind != null && isWanted) {
                Place place = new Place(className, method.name, code.file.sourceFile(), code.lineOf(offset));
                weaver.watchCall(offset, new Site(kind, called, place));
                hasSteps = true;
            }
        }
        return hasSteps;
    }

    /** Null unless the method is to be recorded. Of a whole class, those are the ones that others call for an answer. */
    private Site recordedSite(String className, ClassFile.Method method, Code code) {
        Settings.Match match = settings.match(className, method.name);
        if (match == Settings.Match.NONE || method.name.startsWith("<") || (method.access & BRIDGE_OR_SYNTHETIC) != 0) {
            return null;
        }
        boolean isRoutine = code.isAccessor() || List.of("main", "hashCode", "equals", "values").contains(method.name);
        if (match == Settings.Match.CLASS_OR_PACKAGE && (Modifier.isPrivate(method.access) || isRoutine)) {
            return null;
        }
        ClassFile.Reference own = new ClassFile.Reference();
        own.owner = className;
        own.name = method.name;
        own.descriptor = method.descriptor;
        Site site = new Site(Site.Kind.CALL, own, new Place(className, method.name, code.file.sourceFile(), code.lineOf(0)));
        site.parameterNames = code.file.parameterNames(method);
        site.access = method.access;
        for (ClassFile.Method other : code.file.methods()) {
            site.isOverloaded |= other != method && other.name.equals(method.name);
        }
        return site;
    }
}
