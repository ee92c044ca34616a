// Passes every kind of value through a few methods, and counts the times that its own code is run behind its back.
package values;

import java.io.InputStream;
import java.math.BigDecimal;
import java.net.HttpURLConnection;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.time.*;
import java.util.*;
import java.util.function.IntSupplier;

public class Values {
    static int intrusions;

    record Point(int x, double y) {}

    static class Ring {
        String name;
        Ring next;
        Ring(String name) { this.name = name; }
    }

    static class Touchy implements Comparable<Touchy>, Iterable<Object> {
        final int weight = 7;
        public int getWeight() { return intrusions++; }
        public int compareTo(Touchy other) { return intrusions++; }
        public Iterator<Object> iterator() { intrusions++; return null; }
        @Override public int hashCode() { return intrusions++; }
        @Override public boolean equals(Object other) { return intrusions++ < 0; }
        @Override public String toString() { return "" + intrusions++; }
    }

    static class TouchyList extends AbstractList<Object> {
        public Object get(int index) { return intrusions++; }
        public int size() { return intrusions++; }
    }

    static class TouchyFailure extends RuntimeException {
        @Override public String getMessage() { return "" + intrusions++; }
    }

    record Column(String name, Class<?> type) {}

    static class Login {
        String user = "ada";
        String password = "PLANTED-3";
        char[] passphrase = "PLANTED-4".toCharArray();
        char[] typed = password.toCharArray();
        Map<String, Column> columns = Map.of("password", new Column("password", String.class));
        String badge = "PLANTED-5";
        Map<String, String> headers = Map.of("X-Api-Key", "PLANTED-6");
        String url = "https://ada:PLANTED-7@example.org/?access_token=PLANTED-8&page=2";
        String json = "{\"user\": \"ada\", \"client_secret\": \"PLANTED 9\"}";
    }

    static class Work {
        static Object echo(Object given) { return given; }
        static int drain(List<String> items, int[] counts) { counts[0] = items.size(); items.clear(); return counts[0]; }
        static void keep(List<Ring> kept, Ring ring) { kept.add(ring); }
        static int length(Ring ring) { int length = 1; for (Ring at = ring.next; at != null && at != ring; at = at.next) length++; return length; }
        static String greet(String user, String token) { return user + " has " + token; }
        static void fail() { throw new TouchyFailure(); }
        static String fetch(String address) throws Exception {
            HttpURLConnection connection = (HttpURLConnection) URI.create(address).toURL().openConnection();
            connection.setRequestProperty("Cookie", "PLANTED-10");
            connection.setDoOutput(true);
            connection.getOutputStream().write("ping".getBytes());
            try (InputStream in = connection.getInputStream()) { return new String(in.readAllBytes()); }
        }

        // Every way of jumping that weaving must keep: switches, handlers, a monitor, a `new` across a branch, wide values.
        static long tangle(long seed, double scale, IntSupplier other) {
            long sum = 0;
            do {
                switch ((int) (seed % 4)) { case 0: sum += other.getAsInt(); case 1: sum += 2; break; case 2: continue; default: sum += 3; }
                switch ((int) seed * 1000) { case 1000: sum *= 2; break; case 5000: sum += other.getAsInt(); break; default: }
                try {
                    synchronized (other) { sum += new StringBuilder(seed % 2 == 0 ? "a" : "bb" + other.getAsInt()).length() / (seed % 3); }
                } catch (ArithmeticException | IllegalStateException failure) {
                    sum += (long) scale;
                } finally {
                    sum += other.getAsInt();
                }
            } while (--seed > 0);
            return sum;
        }
    }

    public static void main(String[] arguments) throws Exception {
        Ring ring = new Ring("a"), chain = new Ring("0");
        ring.next = new Ring("b");
        ring.next.next = ring;
        for (int depth = 0; depth < 40; depth++) { Ring head = new Ring("x"); head.next = chain; chain = head; }
        Point point = new Point(1, -0.0);
        Object[] all = {
            null, true, (byte) -1, (short) -2, '\n', Integer.MIN_VALUE, Long.MIN_VALUE, Float.NaN, 0.1, "\"); */ \\u000a \n é 😀 \ud800",
            DayOfWeek.MONDAY, new BigDecimal("1.50"), LocalDate.of(2020, 2, 29), Duration.ofMillis(1500), Instant.ofEpochSecond(5),
            ZonedDateTime.of(2020, 1, 2, 3, 4, 5, 6, ZoneId.of("Europe/Paris")), new int[][] {{1, 2}, {}}, List.of(point, point),
            new TreeMap<>(Map.of("a", List.of(1L), "b", Set.of('c'))), Optional.of(point), Arrays.asList("a", null), ring,
            "x".repeat(10_000), new long[1000], chain, new Touchy(), Collections.unmodifiableList(new TouchyList()),
            new IdentityHashMap<>(Map.of("k", new Touchy())), new Login(),
        };
        intrusions = 0;
        for (Object value : all) Work.echo(value);
        Work.drain(new ArrayList<>(List.of("a", "b")), new int[1]);
        Work.keep(new ArrayList<>(), ring);
        Work.length(ring);
        Work.greet("ada", "PLANTED-11");
        try { Work.fail(); } catch (TouchyFailure expected) { }
        int[] next = {0};
        long tangled = Work.tangle(9, 2.5, () -> ++next[0]);

        var server = com.sun.net.httpserver.HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        server.createContext("/", exchange -> { exchange.sendResponseHeaders(201, 4); exchange.getResponseBody().write("pong".getBytes()); exchange.close(); });
        server.start();
        System.out.println(intrusions + " " + tangled + " " + Work.fetch("http://127.0.0.1:" + server.getAddress().getPort() + "/"));
        server.stop(0);
    }
}
