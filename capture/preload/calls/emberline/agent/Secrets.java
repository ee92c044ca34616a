package emberline.agent;

import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * The secrets of one call. A value is one by its name, and its text is then masked wherever else in the call it turns
 * up. The same secret always gets the same stand-in, so that a test can pass that along.
 */
final class Secrets {
    /** A shorter one would be found by chance in other text. */
    private static final int LEAST_CHARS = 4;
    /** A name and its value: in a URL or a form, in JSON, in SQL, in XML, or as a header. */
    private static final Pattern PAIR = Pattern.compile("(?<![\\w.-])([A-Za-z][\\w.-]{0,63}+)(?:\\\\?[\"']?\\s{0,4}[=:]\\s{0,4}|>)"
            + "(?=\\\\?\"((?:[^\"\\\\]++|\\\\[^\"]|\\\\\"(?![,}\\]]))*+)|'([^']*+)|((?:Bearer |Basic )?[^\\s&;,\"'<>)}\\]]++))");

    private static final Pattern UNNAMED =
            Pattern.compile("\\b(?:Bearer|Basic) ([\\w.~+/=-]{8,}+)|://[^/\\s:@]{0,64}+:([^/\\s@]++)@|[?&]key=([^&\\s]++)");

    private final SecretNames names;
    private final List<String> texts = new ArrayList<>();
    private final Set<Node> hidden = Collections.newSetFromMap(new IdentityHashMap<>());

    Secrets(SecretNames names) {
        this.names = names;
    }

    boolean isHidden(Node node) {
        if (!texts.isEmpty() && isArrayOfText(node)) {
            String text = textOfArray(node);
            if (texts.stream().anyMatch(text::contains)) {
                return true;
            }
        }
        return !hidden.isEmpty() && hidden.contains(node);
    }

    private static boolean isArrayOfText(Node node) {
        return node.kind == Node.Kind.ITEMS && (node.className.equals("char[]") || node.className.equals("byte[]"));
    }

    private static String textOfArray(Node node) {
        StringBuilder text = new StringBuilder();
        for (Node unit : node.children) {
            if (unit.kind == Node.Kind.PLAIN) {
                text.append(unit.value instanceof Byte ? (char) (byte) (Byte) unit.value : (Character) unit.value);
            }
        }
        return text.toString();
    }

    /** Looks through a value. `name` is one that it has besides its own, or null. */
    void search(Node node, String name) {
        if (node == null) {
            return;
        }
        if (names.has(name) || names.has(node.name)) {
            hide(node, name);
            return;
        }
        if (node.kind == Node.Kind.PLAIN || node.kind == Node.Kind.PARSED) {
            searchText(Json.textOf(node));
        }
        for (int index = 0; index < node.children.size(); index++) {
            boolean isValueOfKey = node.kind == Node.Kind.ENTRIES && index % 2 == 1;
            search(node.children.get(index), isValueOfKey ? node.children.get(index - 1).text() : null);
        }
    }

    /** As in `setHeader("Authorization", value)`, a string can name the argument after it. */
    void searchArguments(List<Node> arguments, String method) {
        for (int index = 0; index < arguments.size(); index++) {
            search(arguments.get(index), index == 0 ? null : arguments.get(index - 1).text());
            if (arguments.size() == 1 && (method.startsWith("set") || method.startsWith("with"))) {
                search(arguments.get(index), method);
            }
        }
    }

    /** As in `getPassword()` and `getString("password")`, a result is named by the method or by its argument. */
    void searchResult(Node result, String method, List<Node> arguments) {
        boolean isText = result != null && result.text() != null;
        search(result, isText && !method.contains("By") ? method : null);
        if (arguments.size() == 1 && method.startsWith("get")) {
            search(result, arguments.get(0).text());
        }
    }

    /**
     * A flag, a null, a constant and a class tell nothing. An object keeps its form, and loses the values in it, but
     * not the very name that it is filed under: a serialiser's description of a field holds that.
     */
    private void hide(Node node, String name) {
        Object value = node.value;
        boolean tellsNothing = value == null || value instanceof Boolean || value instanceof Enum || value instanceof Class;
        if ((node.kind == Node.Kind.PLAIN || node.kind == Node.Kind.PARSED) && !tellsNothing) {
            hidden.add(node);
            remember(Json.textOf(node));
        } else if (isArrayOfText(node)) {
            hidden.add(node);
            remember(textOfArray(node));
        } else {
            for (Node child : node.children) {
                boolean isOwnName = name != null && name.equals(child.text()) && child.name != null && !names.has(child.name);
                if (!isOwnName) {
                    hide(child, name);
                }
            }
        }
    }

    private void remember(String text) {
        if (text != null && text.length() >= LEAST_CHARS && !texts.contains(text)) {
            texts.add(text);
            searchText(text);
        }
    }

    void searchText(String text) {
        if (text == null || !mayHoldPair(text)) {
            return;
        }
        String start = Json.startOf(text);
        for (Matcher pair = PAIR.matcher(start); pair.find(); ) {
            if (names.has(pair.group(1))) {
                remember(firstGroup(pair, 2));
            }
        }
        for (Matcher found = UNNAMED.matcher(start); found.find(); ) {
            remember(firstGroup(found, 1));
        }
    }

    private static boolean mayHoldPair(String text) {
        return text.indexOf('=') >= 0 || text.indexOf(':') >= 0 || text.indexOf('>') >= 0 || text.contains("Bearer ");
    }

    private static String firstGroup(Matcher found, int first) {
        for (int group = first; group <= found.groupCount(); group++) {
            if (found.group(group) != null) {
                return found.group(group);
            }
        }
        return null;
    }

    /** What stands for a whole secret. */
    String standIn(String text) {
        int index = texts.indexOf(text);
        return index < 0 ? "<masked>" : "<masked " + (index + 1) + ">";
    }

    /** The longest secret goes first, so that none is left in part. */
    String masked(String text) {
        if (texts.isEmpty() && !mayHoldPair(text)) {
            return text;
        }
        String masked = withoutShortSecrets(text);
        List<String> longestFirst = new ArrayList<>(texts);
        longestFirst.sort((a, b) -> b.length() - a.length());
        for (String secret : longestFirst) {
            masked = masked.replace(secret, standIn(secret));
        }
        return masked;
    }

    /** One that is too short to be looked for elsewhere is still masked beside its name. */
    private String withoutShortSecrets(String text) {
        StringBuilder kept = new StringBuilder();
        int copied = 0;
        for (Matcher pair = PAIR.matcher(text); mayHoldPair(text) && pair.find(); ) {
            String value = firstGroup(pair, 2);
            boolean isShort = !value.isEmpty() && value.length() < LEAST_CHARS && !value.equals("?");
            if (isShort && pair.end() >= copied && names.has(pair.group(1))) {
                int start = text.indexOf(value, pair.end());
                kept.append(text, copied, start).append("<masked>");
                copied = start + value.length();
            }
        }
        return copied == 0 ? text : kept.append(text, copied, text.length()).toString();
    }
}
