package counter;

import java.io.IOException;
import java.io.InputStream;
import java.util.Properties;
import org.apache.flink.configuration.ExternalizedCheckpointRetention;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** The counter job, with the quirks that its jar lists and the triggers that a test sets. Either can resume the other. */
public final class TestJob {
    public static void main(String[] args) throws Exception {
        Settings settings = new Settings(args);
        Properties quirks = quirks();

        new Triggers(settings).waitWhile("HoldMain");
        Thread.sleep(number(quirks, "SlowMain", 0));
        if (quirks.containsKey("ThrowsInMain")) {
            throw new IllegalStateException("main() failed on purpose with " + String.join(" ", args));
        }
        if (!quirks.containsKey("SubmitsNothing")) {
            submit(settings, quirks);
        }
        if (quirks.containsKey("SubmitsTwice")) {
            submit(settings, quirks);
        }
        if (quirks.containsKey("ThrowsAfterSubmitting")) {
            throw new IllegalStateException("main() failed on purpose after submitting");
        }
    }

    private static void submit(Settings settings, Properties quirks) throws Exception {
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();
        if (quirks.containsKey("MaxParallelism")) {
            env.setMaxParallelism((int) number(quirks, "MaxParallelism", 0));
        }
        if (quirks.containsKey("CheckpointsEvery")) {
            env.enableCheckpointing(number(quirks, "CheckpointsEvery", 0));
        }
        if (quirks.containsKey("DiscardsCheckpoints")) {
            env.getCheckpointConfig()
                    .setExternalizedCheckpointRetention(ExternalizedCheckpointRetention.DELETE_ON_CANCELLATION);
        }

        DataStream<Long> numbers = CounterJob.numbers(env, settings, number(quirks, "Bounded", Long.MAX_VALUE))
                .map(new Faults(new Triggers(settings), number(quirks, "CrashesAfter", Long.MAX_VALUE)))
                .uid("faults")
                .setParallelism(1);
        if (quirks.containsKey("LargeState")) {
            numbers = CounterJob.byKey(numbers).map(new Ballast(number(quirks, "LargeState", 0))).uid("ballast");
        }

        KeyedStream<Long, Long> keyed = CounterJob.byKey(numbers);
        boolean lazily = quirks.containsKey("ChangesStateTypeLazily");
        if (lazily || quirks.containsKey("ChangesStateType")) {
            keyed.map(new CountAsText(lazily)).uid("count");
        } else {
            keyed.process(new Count(settings)).uid(quirks.containsKey("RenamesOperator") ? "tally" : "count");
        }

        if (quirks.containsKey("NamesItself")) {
            env.executeAsync("named by the jar");
        } else {
            env.executeAsync();
        }
    }

    private static Properties quirks() throws IOException {
        Properties quirks = new Properties();
        try (InputStream listed = TestJob.class.getResourceAsStream("/quirks.properties")) {
            quirks.load(listed);
        }
        return quirks;
    }

    private static long number(Properties quirks, String name, long otherwise) {
        return quirks.containsKey(name) ? Long.parseLong(quirks.getProperty(name)) : otherwise;
    }
}
