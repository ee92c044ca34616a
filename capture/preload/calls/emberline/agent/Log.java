package emberline.agent;

import java.io.BufferedOutputStream;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.URISyntaxException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.security.CodeSource;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;

/**
 * Writes `calls-PID.log`, a line of JSON for each thing that the recorder is told. Secrets are masked here, so none
 * leaves the process. Whatever a call refers to is written before it, and once.
 */
final class Log {
    static final int MOST_MEGABYTES = 64;

    private final SecretNames secretNames;
    private final Classes classes = new Classes();
    private final Map<String, SqlNames> sqlNames = new HashMap<>();
    private final Map<String, Integer> stacks = new HashMap<>();
    /** The methods, shapes and class path entries that have been told of. */
    private final Set<Object> told = new HashSet<>();

    private OutputStream out;
    private long bytes;

    Log(Session session) {
        secretNames = new SecretNames(session.settings.secretNames);
        File file = session.settings.file.resolveSibling("calls-" + ProcessHandle.current().pid() + ".log").toFile();
        try {
            out = new BufferedOutputStream(new FileOutputStream(file, true), 1 << 16);
        } catch (IOException unwritable) {
            // It then counts as full, which ends the recording.
            out = null;
        }
    }

    boolean isFull() {
        return out == null || bytes > MOST_MEGABYTES * 1_000_000L;
    }

    private synchronized void write(Json line) {
        byte[] encoded = line.close('}').out.append('\n').toString().getBytes(StandardCharsets.UTF_8);
        bytes += encoded.length;
        try {
            if (out != null) {
                out.write(encoded);
            }
        } catch (IOException diskFull) {
            out = null;
        }
    }

    synchronized void flush() {
        try {
            if (out != null) {
                out.flush();
            }
        } catch (IOException diskFull) {
            out = null;
        }
    }

    synchronized void close() {
        write(line("end").literal(true));
        try (OutputStream last = out) {
            out = null;
            if (last != null) {
                last.flush();
            }
        } catch (IOException diskFull) {
            // The recorder sees that the last line is missing.
        }
    }

    private static Json line(String kind) {
        return new Json(null).open('{').key(kind);
    }

    void writeStart() {
        write(line("java_home").string(System.getProperty("java.home")));
        flush();
    }

    void writeProblem(String kind, String message) {
        write(line("problem").open('[').string(kind).string(message).close(']'));
    }

    /** Of a call that is still running only the start is read, since its thread goes on changing the rest. */
    void writeCall(Call call, boolean hasEnded) {
        call.isWritten = true;
        Site method = call.method;
        List<Step> steps = hasEnded ? call.steps : List.of();
        Secrets secrets = findSecrets(call, steps, hasEnded);
        tellOfMethod(method);
        Json json = new Json(secrets).open('{').key("call").open('{');
        json.key("number").literal(call.number).key("method").literal(method.number).key("stack").literal(stackOf(call));
        json.key("thread_id").literal(call.threadId).key("thread_name").string(call.threadName);
        json.key("time_ns").literal(call.monotonicNs).key("added_ns").literal(hasEnded ? call.addedNs : 0);
        json.key("duration_ns").literal(hasEnded ? (Object) call.durationNs : null);

        json.key("invocation").open('{').key("receiver").value(call.inputs.get(0)).key("arguments").open('[');
        for (Node argument : call.inputs.subList(1, call.inputs.size())) {
            json.value(argument);
        }
        json.close(']');
        if (hasEnded) {
            json.key("result").value(call.result).key("thrown").value(call.thrown);
            writeChanges(call, json);
            writeSteps(call, json);
        }
        write(json.close('}').close('}'));
    }

    private Secrets findSecrets(Call call, List<Step> steps, boolean hasEnded) {
        Secrets secrets = new Secrets(secretNames);
        for (Call outer = call.outer; outer != null; outer = outer.outer) {
            searchInputs(outer, outer.inputs, secrets);
        }
        List<Node> all = new ArrayList<>();
        for (List<Node> inputs : hasEnded ? List.of(call.inputs, call.inputsAfter) : List.of(call.inputs)) {
            searchInputs(call, inputs, secrets);
            all.addAll(inputs);
        }
        for (Step step : steps) {
            nameValues(step, secrets);
            secrets.searchText(step.title);
            secrets.searchArguments(step.arguments, step.site.name);
            secrets.searchResult(step.result, step.site.name, step.arguments);
            secrets.search(step.thrown, null);
            all.addAll(step.arguments);
            all.add(step.result);
            all.add(step.thrown);
        }
        if (hasEnded) {
            secrets.searchResult(call.result, call.method.name, call.inputs.subList(1, call.inputs.size()));
            secrets.search(call.thrown, null);
            call.queries.counts.keySet().forEach(secrets::searchText);
            all.add(call.result);
            all.add(call.thrown);
        }
        for (Node node : all) {
            tellOfShapes(node);
        }
        return secrets;
    }

    private static void searchInputs(Call call, List<Node> inputs, Secrets secrets) {
        List<Node> arguments = inputs.subList(1, inputs.size());
        nameArguments(arguments, call.method.parameterNames);
        secrets.search(inputs.get(0), null);
        secrets.searchArguments(arguments, call.method.name);
    }

    private static void nameArguments(List<Node> arguments, String[] names) {
        for (int index = 0; index < arguments.size(); index++) {
            arguments.get(index).named(names == null ? "arg" + index : names[index]);
        }
    }

    private void nameValues(Step step, Secrets secrets) {
        if (step.title == null) {
            Class<?> receiver = step.receiverClass;
            Site site = step.site;
            nameArguments(step.arguments, receiver == null ? null : classes.parameterNames(receiver, site.name, site.parameterTypes));
        } else if (step.site.kind == Site.Kind.SQL) {
            if (sqlNames.size() > Call.MOST_STEPS) {
                sqlNames.clear();
            }
            SqlNames names = sqlNames.computeIfAbsent(Json.startOf(step.title), SqlNames::new);
            step.arguments.forEach(parameter -> SqlNames.rename(parameter, names.parameters));
            for (Node row : step.result == null ? List.<Node>of() : step.result.children) {
                row.children.forEach(column -> SqlNames.rename(column, names.columns));
            }
            names.literals.forEach(pair -> secrets.search(Node.plain(pair[1]), pair[0]));
        }
    }

    /** Pairs of an input's place, where the receiver has 0, and its new state. */
    private static void writeChanges(Call call, Json json) {
        json.key("changed").open('[');
        Changes changes = new Changes(call.inputs, call.inputsAfter);
        for (int index = 0; index < call.inputs.size(); index++) {
            if (changes.hasChanged(index)) {
                json.open('[').literal(index).value(call.inputsAfter.get(index)).close(']');
            }
        }
        json.close(']');
    }

    private static void writeSteps(Call call, Json json) {
        json.key("steps").open('[');
        for (Step step : call.steps) {
            Site site = step.site;
            json.open('{').key("kind").string(step.isPlumbing ? "plumbing" : site.kind.name().toLowerCase(Locale.ROOT));
            json.key("depth").literal(step.depth).key("place").place(site.place).key("on").literal(step.receiverId);
            json.key("start_ns").literal(step.startNs).key("duration_ns").literal(step.durationNs < 0 ? null : (Object) step.durationNs);
            json.key("owner").string(site.owner).key("name").string(site.name);
            if (step.title == null) {
                json.key("types").strings(site.parameterTypes).key("result_type").string(site.resultType);
            } else {
                json.key("title").title(step.title);
            }
            json.key("arguments").named(step.arguments).key("result").value(step.result).key("thrown").value(step.thrown).close('}');
        }
        json.close(']').key("steps_left_out").literal(call.stepsLeftOut).key("queries").open('[');
        for (Map.Entry<String, Queries.Count> query : call.queries.counts.entrySet()) {
            if (query.getValue().times > 1) {
                json.open('{').key("sql").title(query.getKey()).key("times").literal(query.getValue().times);
                json.key("place").place(query.getValue().place).close('}');
            }
        }
        json.close(']').key("query_count").literal(call.queries.total);
    }

    private int stackOf(Call call) {
        StringBuilder key = new StringBuilder().append(call.hasAllCallers);
        for (StackWalker.StackFrame frame : call.callers) {
            key.append(frame.getClassName()).append(frame.getMethodName()).append(frame.getLineNumber());
        }
        Integer number = stacks.get(key.toString());
        if (number == null) {
            number = stacks.size();
            stacks.put(key.toString(), number);
            Json json = line("stack").open('{').key("is_whole").literal(call.hasAllCallers).key("callers").open('[');
            for (StackWalker.StackFrame frame : call.callers) {
                json.place(new Place(frame.getClassName(), frame.getMethodName(), frame.getFileName(), frame.getLineNumber()));
            }
            write(json.close(']').close('}'));
        }
        return number;
    }

    private void tellOfMethod(Site method) {
        if (!told.add(method)) {
            return;
        }
        Json json = line("method").open('{').key("number").literal(method.number).key("place").place(method.place);
        json.key("types").strings(method.parameterTypes).key("result_type").string(method.resultType);
        json.key("names").strings(method.parameterNames == null ? new String[0] : method.parameterNames);
        json.key("access").string(Classes.accessOf(method.access)).key("is_overloaded").literal(method.isOverloaded);
        write(json.close('}'));
        tellOfClassPath(method.loader.get());
    }

    private void tellOfShapes(Node node) {
        if (node == null) {
            return;
        }
        if (node.shape != null && told.add(node.shape)) {
            Json json = line("class");
            try {
                classes.describe(node.shape, json);
                write(json);
            } catch (RuntimeException | LinkageError unreadable) {
                // Without it a test builds no object of that class, and says so.
            }
            CodeSource source = node.shape.type.getProtectionDomain().getCodeSource();
            tellOfEntry(source == null ? null : source.getLocation());
        }
        node.children.forEach(this::tellOfShapes);
    }

    /** A build tool that runs the program in its own JVM gives it a class loader, and not a class path. */
    private void tellOfClassPath(ClassLoader own) {
        for (ClassLoader loader = own; loader != null; loader = loader.getParent()) {
            if (loader instanceof URLClassLoader) {
                for (URL entry : ((URLClassLoader) loader).getURLs()) {
                    tellOfEntry(entry);
                }
            }
        }
        for (String property : List.of("java.class.path", "jdk.module.path")) {
            for (String entry : System.getProperty(property, "").split(File.pathSeparator)) {
                tellOfEntry(entry.isEmpty() ? null : Path.of(entry));
            }
        }
    }

    private void tellOfEntry(URL entry) {
        try {
            tellOfEntry(entry != null && entry.getProtocol().equals("file") ? Path.of(entry.toURI()) : null);
        } catch (URISyntaxException | IllegalArgumentException noPath) {
            // A test that needs it fails to compile, and the user is told of --class-path.
        }
    }

    private void tellOfEntry(Path entry) {
        if (entry != null && told.add(entry.toAbsolutePath().normalize())) {
            write(line("class_path").string(entry.toAbsolutePath().normalize().toString()));
        }
    }
}
