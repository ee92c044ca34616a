package emberline.agent;

import java.io.ByteArrayOutputStream;
import java.io.FilterInputStream;
import java.io.FilterOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.reflect.Method;
import java.net.HttpURLConnection;
import java.nio.charset.StandardCharsets;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Makes one step of each request of the JDK's two HTTP clients. The agent is on the boot class path, from which the
 * module java.net.http cannot be seen, so that client is asked by reflection.
 */
final class Requests {
    /** Enough for the writer to see that a body is longer than what it keeps. */
    private static final int MOST_BODY_BYTES = 4 * Json.MOST_CHARS + 4;

    private static final List<String> SENDING = List.of("connect", "getResponseCode", "getResponseMessage");
    private static final Map<String, Method> GETTERS = new ConcurrentHashMap<>();

    /** An HttpURLConnection, whose request is put together by many calls. */
    private static final class Exchange {
        final Node headers = new Node(Node.Kind.ENTRIES, "headers", null);
        final Body sent = new Body();
        final Body received = new Body();
        Step step;
    }

    /** The start of what has passed through a stream. */
    static final class Body {
        private final ByteArrayOutputStream bytes = new ByteArrayOutputStream();

        void add(byte[] buffer, int start, int length) {
            bytes.write(buffer, start, Math.max(0, Math.min(length, MOST_BODY_BYTES - bytes.size())));
        }

        @Override
        public String toString() {
            return bytes.toString(StandardCharsets.UTF_8);
        }
    }

    private final Call call;
    private final Map<Object, Exchange> exchanges = new IdentityHashMap<>(2);

    Requests(Call call) {
        this.call = call;
    }

    void forgetObjects() {
        exchanges.clear();
    }

    /** Gives the step whose time this call is, if there is one. */
    Step asked(Site site, Object target, Object[] arguments, long nowNs) {
        if (site.name.startsWith("send") && arguments.length > 0 && arguments[0] != null) {
            Step step = call.newStep(site, nowNs);
            if (step != null) {
                List<Node> parts = describe(arguments[0], call.reader.shapes).children;
                step.title = parts.get(0).text() + " " + parts.get(1).text();
                step.receiverId = call.reader.collaboratorId(target);
                step.arguments.addAll(parts.subList(2, parts.size()));
            }
            return step;
        }
        if (target instanceof HttpURLConnection && Shapes.isTheJdks(target.getClass())) {
            return askedOfConnection(site, (HttpURLConnection) target, arguments, nowNs);
        }
        return null;
    }

    private Step askedOfConnection(Site site, HttpURLConnection connection, Object[] arguments, long nowNs) {
        exchanges.putIfAbsent(connection, new Exchange());
        Exchange exchange = exchanges.get(connection);
        if (site.name.endsWith("RequestProperty") && arguments.length == 2) {
            exchange.headers.children.addAll(List.of(Node.plain(arguments[0]), Node.plain(arguments[1])));
        }
        if (!SENDING.contains(site.name) && !site.opensHttpStream() && !site.name.startsWith("getHeaderField")) {
            return null;
        }
        if (exchange.step == null) {
            exchange.step = call.newStep(site, nowNs);
            if (exchange.step != null) {
                exchange.step.title = "";
                exchange.step.receiverId = call.reader.collaboratorId(connection);
                exchange.step.arguments.add(exchange.headers.named("headers"));
                exchange.step.arguments.add(Node.plain(exchange.sent).named("body"));
            }
        }
        if (exchange.step != null) {
            // Asking for the output stream turns a GET into a POST.
            boolean isPost = site.name.equals("getOutputStream") && connection.getRequestMethod().equals("GET");
            exchange.step.title = (isPost ? "POST" : connection.getRequestMethod()) + " " + connection.getURL();
        }
        return exchange.step;
    }

    void answered(Step step, Site site, Object target, Object value) {
        Exchange exchange = exchanges.get(target);
        if (exchange != null) {
            // getResponseCode would send a request that the program has not sent yet.
            Object inner = Shapes.read(call.reader.shapes.field(target.getClass(), "delegate"), target);
            Object status = Shapes.read(call.reader.shapes.field(HttpURLConnection.class, "responseCode"), inner == null ? target : inner);
            if (status instanceof Integer && (Integer) status > 0) {
                Node response = new Node(Node.Kind.OBJECT, "response", null).add("status", Node.plain(status));
                step.result = response.add("body", Node.plain(exchange.received));
            }
        } else if (value instanceof CompletableFuture && Shapes.isTheJdks(value.getClass())) {
            long sentNs = System.nanoTime() - step.durationNs;
            step.durationNs = -1;
            ((CompletableFuture<?>) value).whenComplete((response, failure) -> {
                step.durationNs = System.nanoTime() - sentNs;
                if (failure == null) {
                    step.result = describeResponse(response);
                } else {
                    step.thrown = new Reader(call.reader.shapes).value(failure, null);
                }
            });
        } else if (site.name.equals("send")) {
            step.result = describeResponse(value);
        }
    }

    /** A stream that passes everything on, and keeps the start of it. */
    Object copying(Object connection, Object stream) {
        Exchange exchange = exchanges.get(connection);
        if (exchange == null) {
            return stream;
        }
        if (stream instanceof InputStream) {
            return new CopyingInput((InputStream) stream, exchange.received);
        }
        return new CopyingOutput((OutputStream) stream, exchange.sent);
    }

    /** An HttpRequest, with its method and its URL first. */
    static Node describe(Object request, Shapes shapes) {
        Node node = new Node(Node.Kind.OBJECT, "java.net.http.HttpRequest", null);
        if (!Shapes.isTheJdks(request.getClass())) {
            return node.add("method", Node.plain("(a request of")).add("uri", Node.plain(request.getClass().getName() + ")"));
        }
        node.add("method", Node.plain(ask(request, "HttpRequest", "method")));
        node.add("uri", Node.plain(ask(request, "HttpRequest", "uri").toString()));
        node.add("headers", headersOf(ask(request, "HttpRequest", "headers")));
        Object publisher = ((Optional<?>) ask(request, "HttpRequest", "bodyPublisher")).orElse(null);
        if (publisher != null && !publisher.getClass().getName().endsWith("EmptyPublisher")) {
            node.add("body", bodyOf(publisher, shapes));
        }
        return node;
    }

    private static Node bodyOf(Object publisher, Shapes shapes) {
        Class<?> type = publisher.getClass();
        Object content = Shapes.isTheJdks(type) ? Shapes.read(shapes.field(type, "content"), publisher) : null;
        if (!(content instanceof byte[])) {
            return Node.cut("it is streamed");
        }
        int offset = (Integer) Shapes.read(shapes.field(type, "offset"), publisher);
        int length = (Integer) Shapes.read(shapes.field(type, "length"), publisher);
        return Node.plain(new String((byte[]) content, offset, Math.min(length, MOST_BODY_BYTES), StandardCharsets.UTF_8));
    }

    private static Node describeResponse(Object response) {
        if (response == null || !Shapes.isTheJdks(response.getClass())) {
            return Node.cut("it is not the JDK's own response");
        }
        Node node = new Node(Node.Kind.OBJECT, "response", null);
        node.add("status", Node.plain(ask(response, "HttpResponse", "statusCode")));
        Object body = ask(response, "HttpResponse", "body");
        if (body instanceof byte[]) {
            body = new String((byte[]) body, 0, Math.min(((byte[]) body).length, MOST_BODY_BYTES), StandardCharsets.UTF_8);
        }
        node.add("body", body == null || body instanceof String ? Node.plain(body) : Node.cut("it is streamed"));
        return node.add("headers", headersOf(ask(response, "HttpResponse", "headers")));
    }

    private static Node headersOf(Object headers) {
        Node node = new Node(Node.Kind.ENTRIES, "headers", null);
        for (Map.Entry<?, ?> header : ((Map<?, ?>) ask(headers, "HttpHeaders", "map")).entrySet()) {
            for (Object value : (List<?>) header.getValue()) {
                node.children.addAll(List.of(Node.plain(header.getKey()), Node.plain(value)));
            }
        }
        return node;
    }

    private static Object ask(Object object, String type, String getter) {
        try {
            String key = type + "." + getter;
            if (!GETTERS.containsKey(key)) {
                GETTERS.put(key, ClassLoader.getPlatformClassLoader().loadClass("java.net.http." + type).getMethod(getter));
            }
            return GETTERS.get(key).invoke(object);
        } catch (ReflectiveOperationException unexpected) {
            throw new IllegalStateException(unexpected);
        }
    }

    private static final class CopyingInput extends FilterInputStream {
        private final Body body;

        CopyingInput(InputStream in, Body body) {
            super(in);
            this.body = body;
        }

        @Override
        public int read() throws IOException {
            int value = in.read();
            body.add(new byte[] {(byte) value}, 0, value < 0 ? 0 : 1);
            return value;
        }

        @Override
        public int read(byte[] buffer, int start, int length) throws IOException {
            int count = in.read(buffer, start, length);
            body.add(buffer, start, count);
            return count;
        }
    }

    private static final class CopyingOutput extends FilterOutputStream {
        private final Body body;

        CopyingOutput(OutputStream out, Body body) {
            super(out);
            this.body = body;
        }

        @Override
        public void write(int value) throws IOException {
            write(new byte[] {(byte) value}, 0, 1);
        }

        @Override
        public void write(byte[] buffer, int start, int length) throws IOException {
            out.write(buffer, start, length);
            body.add(buffer, start, length);
        }

        @Override
        public void close() throws IOException {
            out.close();
        }
    }
}
