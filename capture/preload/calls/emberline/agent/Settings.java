package emberline.agent;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** What the recorder asks for. Each line of its file is a key, a space and a value. */
final class Settings {
    /** How closely a pattern names a method. */
    enum Match {
        NONE,
        CLASS_OR_PACKAGE,
        METHOD
    }

    /** The recording lasts while this file exists. The logs go beside it. */
    final Path file;

    final List<String> patterns = new ArrayList<>();
    final List<String> secretNames = new ArrayList<>();
    int mostCalls;

    Settings(Path file) throws IOException {
        this.file = file;
        for (String line : Files.readAllLines(file)) {
            String[] parts = line.split(" ", 2);
            if (parts[0].equals("calls")) {
                patterns.add(parts[1].replace('$', '.'));
            } else if (parts[0].equals("mask")) {
                secretNames.add(parts[1]);
            } else if (parts[0].equals("most")) {
                mostCalls = Integer.parseInt(parts[1]);
            }
        }
    }

    /** A pattern may leave out the package, or its start. A nested class may be written with a dot. */
    Match match(String className, String method) {
        String dotted = "." + className.replace('$', '.');
        Match best = Match.NONE;
        for (String pattern : patterns) {
            if ((dotted + "." + method).endsWith("." + pattern)) {
                return Match.METHOD;
            }
            if (dotted.endsWith("." + pattern) || dotted.startsWith("." + pattern + ".")) {
                best = Match.CLASS_OR_PACKAGE;
            }
        }
        return best;
    }

    /** Whether some pattern may name a method of the class, or of one that it is nested in. */
    boolean mayRecordIn(String className) {
        String dotted = "." + className.replace('$', '.');
        for (String pattern : patterns) {
            String owner = pattern.substring(0, Math.max(0, pattern.lastIndexOf('.')));
            if (dotted.startsWith("." + pattern + ".") || names(className, pattern) || names(className, owner)) {
                return true;
            }
        }
        return false;
    }

    private static boolean names(String className, String pattern) {
        for (int end = className.length(); end > 0; end = className.lastIndexOf('$', end - 1)) {
            if (("." + className.substring(0, end).replace('$', '.')).endsWith("." + pattern)) {
                return true;
            }
        }
        return false;
    }

    /** Whether a class is likely of the same program: its package starts with the same two names as a pattern. */
    boolean isOwn(String className) {
        String[] parts = className.split("\\.", 3);
        for (String pattern : patterns) {
            String[] wanted = pattern.split("\\.", 3);
            boolean hasOneName = wanted.length < 2 || parts.length < 3;
            if (parts.length == 1 || parts[0].equals(wanted[0]) && (hasOneName || parts[1].equals(wanted[1]))) {
                return true;
            }
        }
        return false;
    }
}
