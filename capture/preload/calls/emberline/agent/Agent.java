package emberline.agent;

import java.lang.instrument.Instrumentation;

/**
 * Records the calls of chosen methods. The JVM enters here, at its start or when it is attached to.
 *
 * <p>This class alone is compiled for Java 8. A build tool may start such a JVM with the same options, and a class that
 * it cannot read would end it.
 */
public final class Agent {
    private Agent() {}

    public static void premain(String settingsPath, Instrumentation instrumentation) {
        agentmain(settingsPath, instrumentation);
    }

    public static void agentmain(String settingsPath, Instrumentation instrumentation) {
        try {
            Class.forName("emberline.agent.Session")
                    .getMethod("start", String.class, Instrumentation.class)
                    .invoke(null, settingsPath, instrumentation);
        } catch (ReflectiveOperationException | LinkageError ignored) {
            // The program must run, with or without us. The recorder says that no call was seen.
        }
    }
}
