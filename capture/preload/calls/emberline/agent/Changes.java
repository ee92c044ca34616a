package emberline.agent;

import java.util.BitSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/**
 * Tells which of a call's inputs it changed. A copy has an object whole only where it first meets it, and that place
 * moves when the call stores one input in another.
 */
final class Changes {
    private final List<Node> inputsBefore;
    private final List<Node> inputsAfter;
    private final Map<Integer, Node> wholeBefore = new HashMap<>();
    private final Map<Integer, Node> wholeAfter = new HashMap<>();

    Changes(List<Node> before, List<Node> after) {
        inputsBefore = before;
        inputsAfter = after;
        before.forEach(input -> index(input, wholeBefore));
        after.forEach(input -> index(input, wholeAfter));
    }

    private static void index(Node node, Map<Integer, Node> whole) {
        if (node.id > 0 && node.kind != Node.Kind.SAME) {
            whole.put(node.id, node);
        }
        for (Node child : node.children) {
            index(child, whole);
        }
    }

    boolean hasChanged(int input) {
        return !isAlike(inputsBefore.get(input), inputsAfter.get(input), new BitSet());
    }

    /** The values that nodes hold are all of the JDK's classes, so this runs no equals of the program. */
    private boolean isAlike(Node first, Node second, BitSet seen) {
        if (first.id != second.id) {
            return false;
        }
        if (first.id > 0 && seen.get(first.id)) {
            return true;
        }
        seen.set(first.id);
        Node before = wholeBefore.getOrDefault(first.id, first);
        Node after = wholeAfter.getOrDefault(second.id, second);
        boolean hasSameForm = before.kind == after.kind && before.leftOut == after.leftOut;
        if (!hasSameForm || before.children.size() != after.children.size() || !Objects.equals(before.value, after.value)) {
            return false;
        }
        for (int index = 0; index < before.children.size(); index++) {
            if (!isAlike(before.children.get(index), after.children.get(index), seen)) {
                return false;
            }
        }
        return true;
    }
}
