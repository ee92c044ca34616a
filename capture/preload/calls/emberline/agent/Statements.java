package emberline.agent;

import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The text of each prepared statement that is still alive. A WeakHashMap would call the driver's hashCode. */
final class Statements {
    private static final class Key extends WeakReference<Object> {
        private final int hash;

        Key(Object statement, ReferenceQueue<Object> queue) {
            super(statement, queue);
            hash = System.identityHashCode(statement);
        }

        @Override
        public int hashCode() {
            return hash;
        }

        @Override
        public boolean equals(Object other) {
            return other == this || other instanceof Key && get() != null && get() == ((Key) other).get();
        }
    }

    private final Map<Key, String> texts = new ConcurrentHashMap<>();
    private final ReferenceQueue<Object> collected = new ReferenceQueue<>();

    void put(Object statement, String sql) {
        for (Reference<?> gone = collected.poll(); gone != null; gone = collected.poll()) {
            texts.remove(gone);
        }
        if (sql != null) {
            texts.put(new Key(statement, collected), sql);
        }
    }

    /** Null if it was prepared before the recording began. */
    String get(Object statement) {
        return texts.get(new Key(statement, null));
    }
}
