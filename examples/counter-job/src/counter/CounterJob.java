package counter;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.util.ratelimit.RateLimiterStrategy;
import org.apache.flink.connector.datagen.source.DataGeneratorSource;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * Deals the numbers 0, 1, 2, ... out to ten keys and counts each key's records.
 *
 * <p>The source's position and the counts are both state. If either is lost, the output shows it.
 */
public final class CounterJob {
    static final int KEYS = 10;

    public static void main(String[] args) throws Exception {
        Settings settings = new Settings(args);
        StreamExecutionEnvironment env = StreamExecutionEnvironment.getExecutionEnvironment();

        // Flink matches saved state to operators by uid, so a uid must never change.
        byKey(numbers(env, settings, Long.MAX_VALUE)).process(new Count(settings)).uid("count");

        // With no name here, the job takes its application's.
        env.execute();
    }

    static DataStream<Long> numbers(StreamExecutionEnvironment env, Settings settings, long limit) {
        // Send each record on at once, so that the output's times show when the job was really at work.
        env.setBufferTimeout(0);
        DataGeneratorSource<Long> source =
                new DataGeneratorSource<>(index -> index, limit, RateLimiterStrategy.perSecond(settings.rate), Types.LONG);
        return env.fromSource(source, WatermarkStrategy.noWatermarks(), "numbers").uid("numbers").setParallelism(1);
    }

    static KeyedStream<Long, Long> byKey(DataStream<Long> numbers) {
        return numbers.keyBy(number -> number % KEYS, Types.LONG);
    }
}
