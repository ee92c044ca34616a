// Calls every public static method of some classes of Commons Lang with arguments from a small pool, and uses some of its
// objects. It prints a digest of all the results.
import java.lang.reflect.*;
import java.util.*;
import org.apache.commons.lang3.*;
import org.apache.commons.lang3.math.*;
import org.apache.commons.lang3.mutable.*;
import org.apache.commons.lang3.tuple.*;

public class Library {
    static final Random RANDOM = new Random(1);
    static final Object[] POOL = {
        "", " Hello, World ", "a,b,,c", "o", "12", "héllo\n", null, 0, 1, 3, -1, 20, 7L, 'o', ' ', true, false, 2.5, 1.5f, (byte) 3, (short) 4,
        new int[] {3, 1, 2}, new char[] {'a', 'o'}, new String[] {"b", "o", null}, new long[] {}, new double[] {0.5, 2}, new byte[] {1, 2},
        new boolean[] {true, false}, new float[] {1}, new short[] {5, 4}, List.of("x", "y"), Locale.FRANCE,
    };

    static Object pick(Class<?> type) {
        Class<?> boxed = ClassUtils.primitiveToWrapper(type);
        Object[] fitting = Arrays.stream(POOL).filter(value -> value == null ? !type.isPrimitive() : boxed.isInstance(value)).toArray();
        Object value = fitting.length == 0 ? null : fitting[RANDOM.nextInt(fitting.length)];
        return value != null && value.getClass().isArray() ? ObjectUtils.clone(value) : value;
    }

    public static void main(String[] arguments) throws Exception {
        int digest = 0;
        for (Class<?> type : List.of(StringUtils.class, ArrayUtils.class, NumberUtils.class, BooleanUtils.class, CharUtils.class)) {
            Method[] methods = type.getDeclaredMethods();
            Arrays.sort(methods, Comparator.comparing(Method::toString));
            for (Method method : methods) {
                if (!Modifier.isPublic(method.getModifiers()) || method.getName().equals("shuffle")) continue;
                try {
                    Object result = method.invoke(null, Arrays.stream(method.getParameterTypes()).map(Library::pick).toArray());
                    digest = 31 * digest + Arrays.deepToString(new Object[] {result}).replaceAll("@\\w+", "").hashCode();
                } catch (InvocationTargetException thrown) {
                    digest = 31 * digest + thrown.getCause().getClass().getName().hashCode();
                }
            }
        }
        for (int number = 1; number < 8; number++) {
            Fraction fraction = Fraction.getFraction(number, 6).reduce().add(Fraction.ONE_THIRD).pow(2);
            MutableInt counter = new MutableInt(number);
            counter.addAndGet(fraction.getNumerator());
            Range<Integer> range = Range.between(number, 5);
            digest = 31 * digest + List.of(fraction.toProperString(), counter.toString(), range.contains(4), Pair.of(number, "b").toString()).hashCode();
        }
        System.out.println(digest);
    }
}
