package emberline.agent;

import java.util.ArrayList;
import java.util.List;

/** The JVM's notation for types, such as {@code (I[Ljava/lang/String;)V}. */
final class Descriptors {
    private static final String LETTERS = "ZBCSIJFDV";
    private static final String[] PRIMITIVES = {
        "boolean", "byte", "char", "short", "int", "long", "float", "double", "void"
    };

    private Descriptors() {}

    static List<String> parameters(String method) {
        List<String> types = new ArrayList<>();
        int start = 1;
        while (method.charAt(start) != ')') {
            int end = start;
            while (method.charAt(end) == '[') {
                end++;
            }
            end = method.charAt(end) == 'L' ? method.indexOf(';', end) + 1 : end + 1;
            types.add(method.substring(start, end));
            start = end;
        }
        return types;
    }

    static String result(String method) {
        int end = 1;
        for (String type : parameters(method)) {
            end += type.length();
        }
        return method.substring(end + 1);
    }

    static int slots(String type) {
        return type.equals("J") || type.equals("D") ? 2 : 1;
    }

    static boolean isPrimitive(String type) {
        return type.length() == 1;
    }

    /** As {@link Class#getTypeName} gives it: {@code int[]}, {@code java.util.Map$Entry}. */
    static String name(String type) {
        if (type.startsWith("[")) {
            return name(type.substring(1)) + "[]";
        }
        if (isPrimitive(type)) {
            return PRIMITIVES[LETTERS.indexOf(type)];
        }
        return type.substring(1, type.length() - 1).replace('/', '.');
    }

    static String[] parameterNames(String method) {
        List<String> types = parameters(method);
        String[] names = new String[types.size()];
        for (int index = 0; index < names.length; index++) {
            names[index] = name(types.get(index));
        }
        return names;
    }
}
