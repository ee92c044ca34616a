package emberline.agent;

import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** What a test must know of a class to build one of its objects and to look into it. */
final class Classes {
    private final Map<Class<?>, ClassFile> files = new HashMap<>();
    private final Map<String, String[]> parameterNames = new HashMap<>();

    private ClassFile fileOf(Class<?> type) {
        if (!files.containsKey(type)) {
            files.put(type, Shapes.isTheJdks(type) ? null : ClassFile.of(type));
        }
        return files.get(type);
    }

    /** Of the method that runs for a receiver of that class. Null if they are not known. */
    String[] parameterNames(Class<?> receiver, String method, String[] types) {
        String key = receiver.getName() + "." + method + Arrays.toString(types);
        if (!parameterNames.containsKey(key)) {
            parameterNames.put(key, findNames(receiver, method, types));
        }
        return parameterNames.get(key);
    }

    private String[] findNames(Class<?> type, String method, String[] types) {
        if (type == null || Shapes.isTheJdks(type)) {
            return null;
        }
        ClassFile file = fileOf(type);
        for (ClassFile.Method found : file == null ? List.<ClassFile.Method>of() : file.methods()) {
            if (found.name.equals(method) && Arrays.equals(Descriptors.parameterNames(found.descriptor), types)) {
                return file.parameterNames(found);
            }
        }
        // A proxy has no file, but its interface may have the names.
        for (Class<?> implemented : type.getInterfaces()) {
            String[] names = findNames(implemented, method, types);
            if (names != null) {
                return names;
            }
        }
        return findNames(type.getSuperclass(), method, types);
    }

    /** The narrowest of its own and of those that it is nested in. */
    private static String accessOf(Class<?> type) {
        boolean isInner = type.isMemberClass() && !Modifier.isStatic(type.getModifiers());
        if (type.getCanonicalName() == null || isInner || Modifier.isPrivate(type.getModifiers())) {
            return "private";
        }
        String outer = type.isMemberClass() ? accessOf(type.getDeclaringClass()) : "public";
        return outer.equals("public") ? accessOf(type.getModifiers()) : outer;
    }

    static String accessOf(int modifiers) {
        if (Modifier.isPublic(modifiers)) {
            return "public";
        }
        return Modifier.isPrivate(modifiers) ? "private" : "package";
    }

    void describe(Shape shape, Json json) {
        Class<?> type = shape.type;
        json.open('{').key("name").string(shape.name).key("access").string(accessOf(type));
        boolean isRecord = type.getSuperclass() != null && type.getSuperclass().getName().equals("java.lang.Record");
        json.key("is_value").literal(shape.isValue).key("is_record").literal(isRecord).key("constructors").open('[');
        for (Constructor<?> constructor : type.getDeclaredConstructors()) {
            if (!constructor.isSynthetic() && !Modifier.isPrivate(constructor.getModifiers())) {
                String[] types = Arrays.stream(constructor.getParameterTypes()).map(Class::getTypeName).toArray(String[]::new);
                String[] names = parameterNames(type, "<init>", types);
                json.open('{').key("access").string(accessOf(constructor.getModifiers())).key("types").strings(types);
                json.key("names").strings(names == null ? new String[0] : names).close('}');
            }
        }
        json.close(']').key("fields").open('[');
        for (Field field : shape.fields) {
            describe(field, type, json);
        }
        json.close(']').close('}');
    }

    private static void describe(Field field, Class<?> type, Json json) {
        String name = field.getName();
        String capital = Character.toUpperCase(name.charAt(0)) + name.substring(1);
        String getter = null;
        String setter = null;
        for (Method method : type.getMethods()) {
            String own = method.getName();
            boolean isNamedSo = own.equals(name) || own.equals("get" + capital) || own.equals("is" + capital);
            if (isNamedSo && method.getParameterCount() == 0 && method.getReturnType() == field.getType()) {
                getter = own;
            } else if (own.equals("set" + capital) && Arrays.equals(method.getParameterTypes(), new Object[] {field.getType()})) {
                setter = own;
            }
        }
        boolean isInherited = field.getDeclaringClass() != type && !Modifier.isPublic(field.getModifiers());
        json.open('{').key("name").string(name).key("type").string(field.getType().getTypeName());
        json.key("access").string(isInherited ? "private" : accessOf(field.getModifiers()));
        json.key("is_final").literal(Modifier.isFinal(field.getModifiers()));
        json.key("getter").string(getter).key("setter").string(setter).close('}');
    }
}
