package counter;

import java.io.File;
import java.io.IOException;
import java.io.Serializable;

/** Files beside the output, by which a test steers a job that is already running. */
final class Triggers implements Serializable {
    private static final long serialVersionUID = 1L;

    private final String output;

    Triggers(Settings settings) {
        output = settings.output;
    }

    void throwIf(String trigger, String message) throws IOException {
        if (reach(trigger)) {
            throw new IllegalStateException(message);
        }
    }

    void waitWhile(String trigger) throws IOException, InterruptedException {
        while (reach(trigger)) {
            Thread.sleep(20);
        }
    }

    /** Returns whether the trigger is set, and if so lets the test know that the job has come to it. */
    private boolean reach(String trigger) throws IOException {
        boolean set = new File(output + "." + trigger).exists();
        if (set) {
            new File(output + "." + trigger + ".reached").createNewFile();
        }
        return set;
    }
}
