package emberline.agent;

import java.util.IdentityHashMap;
import java.util.LinkedHashMap;
import java.util.Map;

/** Makes one step of the many JDBC calls that run a statement and read its rows. It sees only what the program reads. */
final class Queries {
    static final int MOST_ROWS = 100;
    private static final String UNKNOWN = "(a statement that was prepared before the recording)";

    /** How often one text was run, and from where first. It counts on when no more steps are kept. */
    static final class Count {
        int times;
        Place place;
    }

    /** What is known of one statement object, and of its latest run. */
    private static final class Statement {
        final Map<String, Node> parameters = new LinkedHashMap<>();
        String sql;
        int batched;
        Step step;
        Node row;
    }

    final Map<String, Count> counts = new LinkedHashMap<>();
    int total;

    private final Call call;
    /** By the statement, and by each of its result sets. */
    private final Map<Object, Statement> statements = new IdentityHashMap<>(4);

    Queries(Call call) {
        this.call = call;
    }

    void forgetObjects() {
        statements.clear();
    }

    /** Gives the step whose time this call is, if there is one. */
    Step asked(Site site, Object target, Object[] arguments, long nowNs) {
        if (site.owner.endsWith("ResultSet")) {
            Statement statement = statements.get(target);
            return statement == null ? null : statement.step;
        }
        if (!site.owner.endsWith("Statement") || target == null) {
            return null;
        }
        Statement statement = statements.get(target);
        if (statement == null) {
            statement = new Statement();
            statement.sql = call.session.statements.get(target);
            statements.put(target, statement);
        }
        boolean takesText = arguments.length > 0 && arguments[0] instanceof String;
        if (site.name.startsWith("set") && arguments.length >= 2) {
            Node value = site.name.equals("setNull") ? Node.plain(null) : call.reader.value(arguments[1], null);
            statement.parameters.put(arguments[0].toString(), value.named(arguments[0].toString()));
        } else if (site.name.equals("addBatch")) {
            statement.batched++;
            statement.sql = takesText ? (String) arguments[0] : statement.sql;
        } else if (site.name.startsWith("execute")) {
            statement.sql = takesText ? (String) arguments[0] : statement.sql;
            run(site, target, statement, nowNs);
            return statement.step;
        }
        return null;
    }

    private void run(Site site, Object target, Statement statement, long nowNs) {
        String sql = statement.sql == null ? UNKNOWN : statement.sql;
        total++;
        if (!counts.containsKey(sql) && counts.size() < Call.MOST_STEPS) {
            counts.put(sql, new Count());
            counts.get(sql).place = site.place;
        }
        if (statement.sql != null && counts.containsKey(sql)) {
            counts.get(sql).times++;
        }
        statement.row = null;
        statement.step = call.newStep(site, nowNs);
        if (statement.step != null) {
            statement.step.title = sql;
            statement.step.receiverId = call.reader.collaboratorId(target);
            statement.step.arguments.addAll(statement.parameters.values());
            if (statement.batched > 0) {
                statement.step.arguments.add(Node.plain(statement.batched).named("batched, of which this is the last"));
            }
        }
        statement.batched = 0;
    }

    void answered(Site site, Object target, Object[] arguments, Object value) {
        Statement statement = statements.get(target);
        if (statement == null || statement.step == null) {
            return;
        }
        if (site.resultType.equals("java.sql.ResultSet")) {
            if (!site.name.equals("getGeneratedKeys") && value != null) {
                statements.put(value, statement);
                statement.step.result = new Node(Node.Kind.ITEMS, "rows", null);
            }
        } else if (site.name.startsWith("execute")) {
            statement.step.result = call.reader.value(value, site.resultType);
        } else if (site.owner.endsWith("ResultSet")) {
            readRow(site, statement, arguments, value);
        }
    }

    private void readRow(Site site, Statement statement, Object[] arguments, Object value) {
        Node rows = statement.step.result;
        if (rows == null || rows.kind != Node.Kind.ITEMS) {
            return;
        }
        if (site.name.equals("next") && Boolean.TRUE.equals(value)) {
            statement.row = rows.children.size() < MOST_ROWS ? new Node(Node.Kind.OBJECT, "row", null) : null;
            if (statement.row == null) {
                rows.leftOut++;
            } else {
                rows.children.add(statement.row);
            }
        } else if (site.name.startsWith("get") && arguments.length > 0 && statement.row != null) {
            if (statement.row.children.size() < Reader.MOST_ITEMS) {
                statement.row.add(String.valueOf(arguments[0]), call.reader.value(value, null));
            }
        }
    }
}
