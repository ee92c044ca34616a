package emberline.agent;

import java.io.ByteArrayOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;

/** Writes the numbers of a class file. One that does not fit is refused, so that no damaged class is ever loaded. */
final class Bytes {
    private final ByteArrayOutputStream out = new ByteArrayOutputStream();

    Bytes u1(int value) {
        out.write(value);
        return this;
    }

    Bytes u2(int value) {
        if (value != (char) value) {
            throw new IllegalArgumentException("it is too large");
        }
        return u1(value >> 8).u1(value);
    }

    Bytes s2(int value) {
        if (value != (short) value) {
            throw new IllegalArgumentException("it is too large");
        }
        return u1(value >> 8).u1(value);
    }

    Bytes u4(int value) {
        return u1(value >> 24).u1(value >> 16).u1(value >> 8).u1(value);
    }

    Bytes utf8(String text) {
        try {
            new DataOutputStream(out).writeUTF(text);
        } catch (IOException tooLong) {
            throw new UncheckedIOException(tooLong);
        }
        return this;
    }

    Bytes append(byte[] bytes, int start, int end) {
        out.write(bytes, start, end - start);
        return this;
    }

    /** Null adds nothing. */
    Bytes append(Bytes other) {
        return other == null ? this : append(other.toArray(), 0, other.size());
    }

    int size() {
        return out.size();
    }

    byte[] toArray() {
        return out.toByteArray();
    }
}
