import java.io.PrintStream;
import java.lang.reflect.Constructor;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import javax.tools.Diagnostic;
import javax.tools.DiagnosticCollector;
import javax.tools.JavaCompiler;
import javax.tools.JavaFileObject;
import javax.tools.StandardJavaFileManager;
import javax.tools.ToolProvider;

/**
 * Compiles or runs generated tests, for `emberline export --format test`. Its arguments are `compile` or `run`, a file
 * with a task on each line, and a file for the results. A result is a word, the task and a reason, with tabs between.
 */
public final class Checker {
    private static final int PATIENCE_SECONDS = 10;

    private Checker() {}

    public static void main(String[] arguments) throws Exception {
        List<String> tasks = Files.readAllLines(Path.of(arguments[1]));
        try (PrintStream results = new PrintStream(Files.newOutputStream(Path.of(arguments[2])), true, "UTF-8")) {
            if (arguments[0].equals("compile")) {
                compile(tasks, results);
            } else {
                for (String test : tasks) {
                    check(test, results);
                }
            }
        }
        // A test may have left a thread running.
        Runtime.getRuntime().halt(0);
    }

    private static void report(PrintStream results, String word, String task, String reason) {
        results.println(word + "\t" + task + "\t" + reason.strip().replaceAll("\\s+", " "));
    }

    /** One file with an error keeps javac from writing the others, so it is run again without those. */
    private static void compile(List<String> files, PrintStream results) {
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        List<String> options = List.of("-d", "classes", "-proc:none", "-implicit:none", "-nowarn", "-Xmaxerrs", "100000");
        List<String> left = new ArrayList<>(files);
        while (!left.isEmpty()) {
            DiagnosticCollector<JavaFileObject> found = new DiagnosticCollector<>();
            StandardJavaFileManager manager = compiler.getStandardFileManager(found, Locale.ROOT, StandardCharsets.UTF_8);
            if (compiler.getTask(null, manager, found, options, null, manager.getJavaFileObjectsFromStrings(left)).call()) {
                return;
            }
            Map<String, String> errors = new LinkedHashMap<>();
            for (Diagnostic<? extends JavaFileObject> error : found.getDiagnostics()) {
                String file = error.getSource() == null ? "" : error.getSource().getName();
                for (String guilty : left.contains(file) ? List.of(file) : left) {
                    if (error.getKind() == Diagnostic.Kind.ERROR) {
                        errors.putIfAbsent(guilty, error.getMessage(Locale.ROOT));
                    }
                }
            }
            errors.forEach((file, message) -> report(results, "FAIL", file, message));
            if (!left.removeAll(errors.keySet())) {
                throw new IllegalStateException("javac failed, and did not say why");
            }
        }
    }

    private static void check(String test, PrintStream results) throws InterruptedException {
        report(results, "BEGIN", test, "");
        FutureTask<Object> task = new FutureTask<>(() -> run(test));
        Thread thread = new Thread(task, "main");
        thread.setDaemon(true);
        thread.start();
        try {
            task.get(PATIENCE_SECONDS, TimeUnit.SECONDS);
            report(results, "PASS", test, "");
        } catch (ExecutionException failure) {
            Throwable cause = failure.getCause();
            Throwable own = cause instanceof InvocationTargetException ? cause.getCause() : cause;
            report(results, "FAIL", test, String.valueOf(own));
        } catch (TimeoutException stuck) {
            // Only a new JVM is rid of it.
            report(results, "FAIL", test, "it did not end within " + PATIENCE_SECONDS + " s");
            Runtime.getRuntime().halt(1);
        }
    }

    /** `test` is a class and a method, with `#` between. */
    private static Object run(String test) throws ReflectiveOperationException {
        Class<?> type = Class.forName(test.substring(0, test.indexOf('#')));
        Constructor<?> constructor = type.getDeclaredConstructor();
        Method method = type.getDeclaredMethod(test.substring(test.indexOf('#') + 1));
        constructor.setAccessible(true);
        method.setAccessible(true);
        return method.invoke(constructor.newInstance());
    }
}
