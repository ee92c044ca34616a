package emberline.agent;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;

/** Tells the names of passwords, tokens and keys, however their words are joined. */
final class SecretNames {
    private static final Pattern BETWEEN_WORDS =
            Pattern.compile("[^A-Za-z]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])");
    private static final List<String> ANYWHERE = List.of(
            "password", "passwd", "passphrase", "passcode", "secret", "credential", "authorization", "apikey", "privatekey");
    /** As its last word. A `tokenCount` is no secret. */
    private static final List<String> AT_END =
            List.of("token", "pwd", "pass", "pin", "cookie", "jwt", "bearer", "auth", "otp", "cvv", "sessionid");
    /** Any other kind of key is taken for a secret. A bare `key` is a map's. */
    private static final List<String> HARMLESS_KEYS = List.of(
            "cache", "primary", "foreign", "sort", "map", "partition", "message", "group", "lookup", "hash", "row", "public",
            "idempotency", "routing", "contains", "get", "by", "for", "first", "last", "next", "has", "entry");

    private static final int MOST_NAME_CHARS = 64;
    private static final int MOST_REMEMBERED = 10_000;

    private final List<String> added = new ArrayList<>();
    private final Map<String, Boolean> known = new HashMap<>();

    SecretNames(List<String> usersOwn) {
        for (String name : usersOwn) {
            added.add(String.join("", wordsOf(name)));
        }
    }

    private static List<String> wordsOf(String name) {
        List<String> words = new ArrayList<>();
        for (String word : BETWEEN_WORDS.split(name)) {
            if (!word.isEmpty()) {
                words.add(word.toLowerCase(Locale.ROOT));
            }
        }
        return words;
    }

    boolean has(String name) {
        // A string that stands before a value is taken for its name, but a sentence names nothing.
        if (name == null || name.length() > MOST_NAME_CHARS || name.indexOf(' ') >= 0) {
            return false;
        }
        if (known.size() > MOST_REMEMBERED) {
            known.clear();
        }
        return known.computeIfAbsent(name, this::judge);
    }

    private boolean judge(String name) {
        List<String> words = wordsOf(name);
        String joined = String.join("", words);
        if (words.isEmpty()) {
            return false;
        }
        for (String part : ANYWHERE) {
            if (joined.contains(part)) {
                return true;
            }
        }
        for (int first = 0; first < words.size(); first++) {
            for (int end = first + 1; end <= words.size(); end++) {
                String run = String.join("", words.subList(first, end));
                if (added.contains(run) || end == words.size() && AT_END.contains(run)) {
                    return true;
                }
            }
        }
        boolean isKindOfKey = words.size() > 1 && words.get(words.size() - 1).equals("key");
        return joined.endsWith("token") || isKindOfKey && !HARMLESS_KEYS.contains(words.get(words.size() - 2));
    }
}
