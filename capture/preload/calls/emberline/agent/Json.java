package emberline.agent;

import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;

/** Writes one line of the log. Its form is that of `Invocation` and `Datum` in the recorder's `profile::jvm`. */
final class Json {
    static final int MOST_CHARS = 8192;

    final StringBuilder out = new StringBuilder();
    private final Secrets secrets;

    /** `secrets` may be null for a line without values. */
    Json(Secrets secrets) {
        this.secrets = secrets;
    }

    /** The text that a value is searched by and written as. Null for a number, a flag or a constant. */
    static String textOf(Node node) {
        Object value = node.value;
        if (value instanceof Class) {
            return ((Class<?>) value).getTypeName();
        } else if (value instanceof Locale) {
            return ((Locale) value).toLanguageTag();
        } else if (value instanceof Pattern) {
            return ((Pattern) value).flags() + " " + value;
        }
        boolean isText = node.kind == Node.Kind.PARSED || value instanceof String || value instanceof Requests.Body;
        return isText ? value.toString() : null;
    }

    /** What is kept of a long text, and as much again, so that a secret across the cut is still found. */
    static String startOf(String text) {
        return text.length() > 2 * MOST_CHARS ? text.substring(0, 2 * MOST_CHARS) : text;
    }

    private Json separate() {
        if (out.length() > 0 && "{[:".indexOf(out.charAt(out.length() - 1)) < 0) {
            out.append(',');
        }
        return this;
    }

    Json open(char bracket) {
        separate().out.append(bracket);
        return this;
    }

    Json close(char bracket) {
        out.append(bracket);
        return this;
    }

    Json key(String name) {
        separate().out.append('"').append(name).append("\":");
        return this;
    }

    Json literal(Object numberOrFlag) {
        separate().out.append(numberOrFlag);
        return this;
    }

    /** Half a surrogate pair becomes a question mark, as the log is UTF-8. */
    Json string(String text) {
        if (text == null) {
            return literal(null);
        }
        separate().out.append('"');
        for (int at = 0; at < text.length(); at++) {
            char character = text.charAt(at);
            if (character == '"' || character == '\\') {
                out.append('\\').append(character);
            } else if (character < ' ') {
                out.append(character < 16 ? "\\u000" : "\\u001").append(Character.forDigit(character % 16, 16));
            } else {
                out.append(character);
            }
        }
        return close('"');
    }

    Json strings(String[] texts) {
        open('[');
        for (String text : texts) {
            string(text);
        }
        return close(']');
    }

    /** A text that is no value, such as a statement. A long one ends in an ellipsis. */
    Json title(String text) {
        String masked = secrets.masked(startOf(text));
        return string(masked.length() > MOST_CHARS ? masked.substring(0, MOST_CHARS) + "\u2026" : masked);
    }

    Json place(Place place) {
        open('{').key("class").string(place.className).key("method").string(place.method);
        return key("file").string(place.file).key("line").literal(place.line).close('}');
    }

    /** Pairs of a name and a value. */
    Json named(List<Node> nodes) {
        open('[');
        for (Node node : nodes) {
            open('[').string(node.name).value(node).close(']');
        }
        return close(']');
    }

    Json value(Node node) {
        if (node == null) {
            return literal(null);
        }
        if (secrets.isHidden(node)) {
            boolean isString = node.kind == Node.Kind.PLAIN && textOf(node) != null;
            return open('{').key("masked").string(isString ? secrets.standIn(textOf(node)) : null).close('}');
        }
        switch (node.kind) {
            case VOID:
                return string("void");
            case PLAIN:
                return node.value == null ? string("null") : open('{').plain(node).close('}');
            case PARSED:
                return parsed(node);
            case SAME:
                return open('{').key("same").literal(node.id).close('}');
            case CUT:
                return open('{').cut((String) node.value, null).close('}');
            default:
                return withIdentity(node);
        }
    }

    private Json cut(String reason, String start) {
        return key("cut").open('{').key("reason").string(reason).key("start").string(start).close('}');
    }

    private Json tooLong(String text) {
        String masked = secrets.masked(startOf(text));
        String start = masked.substring(0, Math.min(masked.length(), MOST_CHARS));
        return cut("it is longer than " + MOST_CHARS + " characters", start);
    }

    private Json plain(Node node) {
        Object value = node.value;
        String text = textOf(node);
        if (text != null) {
            return text.length() > MOST_CHARS ? tooLong(text) : text(secrets.masked(text));
        } else if (value instanceof Enum) {
            Enum<?> constant = (Enum<?>) value;
            key("constant").open('{').key("class").string(constant.getDeclaringClass().getName());
            return key("name").string(constant.name()).close('}');
        } else if (value instanceof Character) {
            return key("char").literal((int) (Character) value);
        } else if (value instanceof Float) {
            return key("float").literal(Integer.toUnsignedString(Float.floatToIntBits((Float) value)));
        } else if (value instanceof Double) {
            return key("double").literal(Long.toUnsignedString(Double.doubleToLongBits((Double) value)));
        }
        return key(value instanceof Integer ? "int" : value.getClass().getSimpleName().toLowerCase(Locale.ROOT)).literal(value);
    }

    private Json text(String text) {
        boolean hasSurrogate = false;
        for (int at = 0; at < text.length(); at++) {
            hasSurrogate |= Character.isSurrogate(text.charAt(at));
        }
        if (!hasSurrogate || StandardCharsets.UTF_8.newEncoder().canEncode(text)) {
            return key("text").string(text);
        }
        key("units").open('[');
        text.chars().forEach(this::literal);
        return close(']');
    }

    private Json parsed(Node node) {
        String text = textOf(node);
        if (text.length() > MOST_CHARS) {
            return open('{').tooLong(text).close('}');
        }
        open('{').key("parsed").open('{').key("class").string(node.className);
        return key("text").string(secrets.masked(text)).close('}').close('}');
    }

    private Json withIdentity(Node node) {
        open('{').key(node.kind.name().toLowerCase(Locale.ROOT)).open('{');
        key("id").literal(node.id).key("class").string(node.className);
        if (node.kind == Node.Kind.COLLABORATOR) {
            key("declared").string((String) node.value);
        } else if (node.kind == Node.Kind.OBJECT) {
            key("fields").named(node.children);
        } else {
            // A map's keys and values are listed in turn.
            key("items").open('[');
            for (Node child : node.children) {
                value(child);
            }
            close(']').key("left_out").literal(node.leftOut);
        }
        return close('}').close('}');
    }
}
