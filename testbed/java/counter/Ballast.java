package counter;

import java.util.SplittableRandom;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;

/** Fills its share of the state with bytes that do not compress when it first meets a key. */
final class Ballast extends RichMapFunction<Long, Long> {
    private static final long serialVersionUID = 1L;
    private static final int ENTRY_BYTES = 4000;

    private final long entriesPerKey;
    private transient MapState<Long, byte[]> entries;

    Ballast(long megabytes) {
        entriesPerKey = megabytes * 1_000_000 / ENTRY_BYTES / CounterJob.KEYS;
    }

    @Override
    public void open(OpenContext context) {
        entries = getRuntimeContext().getMapState(new MapStateDescriptor<>("ballast", Long.class, byte[].class));
    }

    @Override
    public Long map(Long number) throws Exception {
        if (!entries.contains(0L)) {
            SplittableRandom random = new SplittableRandom(number);
            for (long entry = 0; entry < entriesPerKey; entry++) {
                byte[] bytes = new byte[ENTRY_BYTES];
                random.nextBytes(bytes);
                entries.put(entry, bytes);
            }
        }
        return number;
    }
}
