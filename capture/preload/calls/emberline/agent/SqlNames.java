package emberline.agent;

import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The names of a statement's columns and parameters, as far as its text gives them. JDBC goes by their numbers, and a
 * secret is known by its name. Asking the driver could cost a round trip to the database.
 */
final class SqlNames {
    private static final int FLAGS = Pattern.CASE_INSENSITIVE | Pattern.DOTALL;
    private static final Pattern SELECT = Pattern.compile("^\\s*select\\s+(?:distinct\\s+)?(.*?)\\sfrom\\s", FLAGS);
    private static final Pattern INSERT = Pattern.compile("\\(([^()]*)\\)\\s*values\\s*\\((.*)\\)", FLAGS);
    private static final Pattern COMPARED =
            Pattern.compile("(\\w++)[\"`\\]]?\\s*+(?:[=<>!]++|\\blike\\b)\\s*+(?:\\w++\\()?$", FLAGS);
    private static final Pattern LAST_WORD = Pattern.compile("(\\w++)[\"`\\]]?\\s*+$");

    /** An entry is null where the name is not known. */
    final List<String> columns = new ArrayList<>();

    final List<String> parameters = new ArrayList<>();
    /** Pairs of a column and the literal that is inserted into it. */
    final List<String[]> literals = new ArrayList<>();

    SqlNames(String sql) {
        Matcher select = SELECT.matcher(sql);
        if (select.find() && !select.group(1).replace("(*)", "").contains("*")) {
            for (String column : split(select.group(1))) {
                columns.add(find(LAST_WORD, column));
            }
        }
        Matcher insert = INSERT.matcher(sql);
        List<String> names = insert.find() ? split(insert.group(1)) : List.of();
        List<String> values = names.isEmpty() ? List.of() : split(insert.group(2));
        for (int index = 0; index < Math.min(names.size(), values.size()); index++) {
            String value = values.get(index).trim();
            String name = find(LAST_WORD, names.get(index));
            if (value.startsWith("'") && value.length() > 2) {
                literals.add(new String[] {name, value.substring(1, value.length() - 1)});
            } else {
                value.chars().filter(character -> character == '?').forEach(mark -> parameters.add(name));
            }
        }
        int seen = 0;
        boolean isQuoted = false;
        for (int at = 0; at < sql.length(); at++) {
            isQuoted ^= sql.charAt(at) == '\'';
            if (sql.charAt(at) == '?' && !isQuoted && seen++ >= parameters.size()) {
                parameters.add(find(COMPARED, sql.substring(Math.max(0, at - 100), at)));
            }
        }
    }

    private static String find(Pattern pattern, String text) {
        Matcher found = pattern.matcher(text);
        return found.find() ? found.group(1) : null;
    }

    /** At the commas that are in no brackets or quotes. */
    private static List<String> split(String list) {
        List<String> parts = new ArrayList<>();
        int depth = 0;
        int start = 0;
        boolean isQuoted = false;
        for (int at = 0; at < list.length(); at++) {
            char character = list.charAt(at);
            isQuoted ^= character == '\'';
            if (!isQuoted && (character == '(' || character == ')')) {
                depth += character == '(' ? 1 : -1;
            } else if (!isQuoted && character == ',' && depth == 0) {
                parts.add(list.substring(start, at));
                start = at + 1;
            }
        }
        parts.add(list.substring(start));
        return parts;
    }

    /** Gives a column or a parameter that has only its number its name, if that is known. */
    static void rename(Node numbered, List<String> names) {
        if (!numbered.name.isEmpty() && numbered.name.length() < 5 && numbered.name.chars().allMatch(Character::isDigit)) {
            int index = Integer.parseInt(numbered.name) - 1;
            if (index >= 0 && index < names.size() && names.get(index) != null) {
                numbered.name = names.get(index);
            }
        }
    }
}
