package emberline.agent;

/**
 * What woven code calls. The last argument is the method's {@link Activation}, which is null unless its thread is in a
 * recorded call. So outside one, each hook compiles to one test of a register.
 */
public final class Hooks {
    private Hooks() {}

    /** Starts a method that is not recorded itself. */
    public static Object join() {
        return Session.current == null ? null : Activation.joining();
    }

    /** Starts a recorded method. Its arguments are then put, and {@link #entered} follows. */
    public static Object enter(Object receiver, int site) {
        Session session = Session.current;
        return session == null ? null : Activation.entering(session, Site.numbered(site), receiver);
    }

    public static void entered(Object activation) {
        if (activation != null) {
            ((Activation) activation).entered();
        }
    }

    /** Comes before a return, and after the result has been put. */
    public static void leave(Object activation) {
        if (activation != null) {
            ((Activation) activation).leave(null);
        }
    }

    public static void escaped(Object thrown, Object activation) {
        if (activation != null) {
            ((Activation) activation).leave((Throwable) thrown);
        }
    }

    public static void caught(Object thrown, Object activation) {
        if (activation != null) {
            ((Activation) activation).caught((Throwable) thrown);
        }
    }

    /** Comes before a watched call. Its arguments are then put, and {@link #asked} follows. */
    public static void step(Object receiver, int site, Object activation) {
        if (activation != null) {
            ((Activation) activation).step(Site.numbered(site), receiver);
        }
    }

    public static void asked(Object activation) {
        if (activation != null) {
            ((Activation) activation).asked();
        }
    }

    /** Comes after a watched call, and after its result has been put. */
    public static void answered(Object activation) {
        if (activation != null) {
            ((Activation) activation).answered();
        }
    }

    /** A statement may be prepared long before the call that runs it. */
    public static void prepared(Object statement, Object sql) {
        Session session = Session.current;
        if (session != null && statement != null) {
            session.statements.put(statement, (String) sql);
        }
    }

    /** Gives the stream that the program goes on with, in place of an HTTP connection's own. */
    public static Object stream(Object stream, Object activation) {
        return activation == null || stream == null ? stream : ((Activation) activation).copying(stream);
    }

    public static void put(Object value, Object activation) {
        if (activation != null) {
            ((Activation) activation).put(value);
        }
    }

    public static void put(boolean value, Object activation) {
        if (activation != null) {
            ((Activation) activation).put(value);
        }
    }

    public static void put(byte value, Object activation) {
        if (activation != null) {
            ((Activation) activation).put(value);
        }
    }

    public static void put(char value, Object activation) {
        if (activation != null) {
            ((Activation) activation).put(value);
        }
    }

    public static void put(short value, Object activation) {
        if (activation != null) {
            ((Activation) activation).put(value);
        }
    }

    public static void put(int value, Object activation) {
        if (activation != null) {
            ((Activation) activation).put(value);
        }
    }

    public static void put(long value, Object activation) {
        if (activation != null) {
            ((Activation) activation).put(value);
        }
    }

    public static void put(float value, Object activation) {
        if (activation != null) {
            ((Activation) activation).put(value);
        }
    }

    public static void put(double value, Object activation) {
        if (activation != null) {
            ((Activation) activation).put(value);
        }
    }
}
