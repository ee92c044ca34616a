// A small service that prices orders. It has an embedded database, and asks a peer over HTTP for rates of exchange.
// `traffic` sends it some requests and prints what it did; `serve` sends them until it is killed; `load S` counts them.
package shop;

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.math.BigDecimal;
import java.math.RoundingMode;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Clock;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicInteger;
import javax.sql.DataSource;

enum Tier { BASIC, GOLD }

class Line {
    private final String sku;
    private final int count;

    Line(String sku, int count) { this.sku = sku; this.count = count; }
    public String getSku() { return sku; }
    public int getCount() { return count; }
}

class Order {
    final Tier tier;
    final String currency;
    final List<Line> lines;

    Order(Tier tier, String currency, List<Line> lines) { this.tier = tier; this.currency = currency; this.lines = lines; }
}

class Invoice {
    private final UUID id;
    private final BigDecimal amount;
    private final LocalDate due;

    Invoice(UUID id, BigDecimal amount, LocalDate due) { this.id = id; this.amount = amount; this.due = due; }
    public UUID getId() { return id; }
    public BigDecimal getAmount() { return amount; }
    public LocalDate getDue() { return due; }
}

class Catalogue {
    static final AtomicInteger STATEMENTS = new AtomicInteger();
    private final DataSource database;

    Catalogue(DataSource database) { this.database = database; }

    Optional<BigDecimal> findPrice(String sku) throws SQLException {
        try (Connection connection = database.getConnection();
                PreparedStatement statement = connection.prepareStatement("select price from products where sku = ?")) {
            STATEMENTS.incrementAndGet();
            statement.setString(1, sku);
            try (ResultSet rows = statement.executeQuery()) { // the query
                return rows.next() ? Optional.of(rows.getBigDecimal(1)) : Optional.empty();
            }
        }
    }

    void store(Invoice invoice, String card) throws SQLException {
        try (Connection connection = database.getConnection();
                PreparedStatement statement = connection.prepareStatement("merge into invoices (id, amount, card_token) values (1, ?, ?)")) {
            STATEMENTS.incrementAndGet();
            statement.setBigDecimal(1, invoice.getAmount());
            statement.setString(2, card);
            statement.executeUpdate();
        }
    }
}

class Rates {
    private final HttpClient client;
    private final String address;
    private final String apiKey;

    Rates(HttpClient client, String address, String apiKey) { this.client = client; this.address = address; this.apiKey = apiKey; }

    BigDecimal getRate(String currency) throws IOException, InterruptedException {
        HttpRequest request = HttpRequest.newBuilder(URI.create(address + "/" + currency)).header("Authorization", "Bearer " + apiKey).build();
        HttpResponse<String> response = client.send(request, HttpResponse.BodyHandlers.ofString()); // the request
        if (response.statusCode() != 200) throw new IOException("no rate for " + currency);
        return new BigDecimal(response.body());
    }
}

class Pricing {
    private final Catalogue catalogue;
    private final Rates rates;
    private final Clock clock;

    Pricing(Catalogue catalogue, Rates rates, Clock clock) { this.catalogue = catalogue; this.rates = rates; this.clock = clock; }

    Invoice total(Order order, String cardToken) throws Exception {
        if (order.lines.isEmpty()) throw new IllegalArgumentException("an empty order");
        BigDecimal sum = BigDecimal.ZERO;
        for (Line line : order.lines) {
            BigDecimal price = catalogue.findPrice(line.getSku()).orElseThrow(() -> new IllegalStateException("no " + line.getSku())); // the lookup
            if (line.getCount() >= 10) price = price.multiply(new BigDecimal("0.95"));
            sum = sum.add(price.multiply(BigDecimal.valueOf(line.getCount())));
        }
        if (order.tier == Tier.GOLD) sum = sum.multiply(new BigDecimal("0.90"));
        sum = sum.multiply(rates.getRate(order.currency)).setScale(2, RoundingMode.HALF_UP);
        Invoice invoice = new Invoice(UUID.randomUUID(), sum, LocalDate.now(clock).plusDays(30));
        catalogue.store(invoice, cardToken);
        return invoice;
    }
}

public class Shop {
    static final String[] ORDERS = {
        "BASIC/EUR/A:1", "GOLD/EUR/A:1", "BASIC/USD/B:3", "GOLD/USD/A:2,B:9", "BASIC/EUR/C:10", "GOLD/GBP/C:11,A:1", "BASIC/GBP/B:7",
        "BASIC/EUR/A:1,B:1,C:1,A:2,B:2,C:2,A:3,B:3", "BASIC/EUR/", "BASIC/EUR/Z:1", "GOLD/XXX/A:1", "BASIC/USD/C:1",
    };

    interface Handler { String answer(String path) throws Exception; }

    static String listen(int port, Handler handler) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), port), 0);
        server.createContext("/", exchange -> reply(exchange, handler));
        server.start();
        return "http://127.0.0.1:" + server.getAddress().getPort();
    }

    static void reply(HttpExchange exchange, Handler handler) throws IOException {
        int status = 200;
        String body;
        try {
            body = handler.answer(exchange.getRequestURI().getPath().substring(1));
        } catch (Exception failure) {
            status = 404;
            body = failure.toString();
        }
        exchange.sendResponseHeaders(status, body.length());
        exchange.getResponseBody().write(body.getBytes());
        exchange.close();
    }

    static Order parse(String path) {
        String[] parts = path.split("/");
        List<Line> lines = new ArrayList<>();
        for (String line : parts.length > 2 ? parts[2].split(",") : new String[0]) {
            lines.add(new Line(line.split(":")[0], Integer.parseInt(line.split(":")[1])));
        }
        return new Order(Tier.valueOf(parts[0]), parts[1], lines);
    }

    public static void main(String[] arguments) throws Exception {
        System.setProperty("sun.net.httpserver.nodelay", "true");
        DataSource database = org.h2.jdbcx.JdbcConnectionPool.create("jdbc:h2:mem:shop", "shop", "");
        try (Connection connection = database.getConnection()) {
            connection.createStatement().execute("create table products (sku varchar primary key, price decimal(9, 2));"
                    + "insert into products values ('A', 12.50), ('B', 3.33), ('C', 7.77);"
                    + "create table invoices (id int primary key, amount decimal(9, 2), card_token varchar)");
        }
        String peer = listen(0, currency -> java.util.Map.of("EUR", "1.00", "USD", "1.085", "GBP", "0.855").get(currency).toString());
        HttpClient client = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
        Pricing pricing = new Pricing(new Catalogue(database), new Rates(client, peer, "PLANTED-KEY-1"), Clock.systemUTC());
        String shop = listen(0, path -> pricing.total(parse(path), "PLANTED-CARD-2").getAmount().toString()); // the call

        long start = System.nanoTime();
        long[] eachSecond = new long[arguments[0].equals("load") ? Integer.parseInt(arguments[1]) : 0];
        for (int sent = 0; !arguments[0].equals("traffic") || sent < 2 * ORDERS.length; sent++) {
            HttpRequest request = HttpRequest.newBuilder(URI.create(shop + "/" + ORDERS[sent % ORDERS.length])).build();
            String answer = client.send(request, HttpResponse.BodyHandlers.ofString()).body();
            if (arguments[0].equals("load")) {
                int second = (int) ((System.nanoTime() - start) / 1_000_000_000);
                if (second >= eachSecond.length) break;
                eachSecond[second]++;
                continue;
            }
            System.out.println(answer);
            if (arguments[0].equals("serve")) Thread.sleep(20);
        }
        System.out.println(arguments[0].equals("load") ? java.util.Arrays.toString(eachSecond) : Catalogue.STATEMENTS);
        System.exit(0);
    }
}
