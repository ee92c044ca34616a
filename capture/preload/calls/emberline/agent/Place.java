package emberline.agent;

/** A line of a method. */
final class Place {
    final String className;
    final String method;
    /** Empty, and the line zero, where the class does not say. */
    final String file;

    final int line;

    Place(String className, String method, String file, int line) {
        this.className = className;
        this.method = method;
        this.file = file == null ? "" : file;
        this.line = Math.max(0, line);
    }
}
