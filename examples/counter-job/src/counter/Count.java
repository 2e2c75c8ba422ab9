package counter;

import java.io.IOException;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Counts each key's records in keyed state, and writes every new count to the journal. */
final class Count extends KeyedProcessFunction<Long, Long, Void> {
    private static final long serialVersionUID = 1L;

    private final Settings settings;
    private transient ValueState<Long> count;
    private transient Journal journal;

    Count(Settings settings) {
        this.settings = settings;
    }

    @Override
    public void open(OpenContext context) throws IOException {
        count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
        journal = new Journal(settings.output, getRuntimeContext().getJobInfo().getJobId());
        journal.started(settings, getRuntimeContext().getTaskInfo().getNumberOfParallelSubtasks());
    }

    @Override
    public void processElement(Long number, Context context, Collector<Void> out) throws IOException {
        long next = count.value() == null ? 1 : count.value() + 1;
        count.update(next);
        journal.counted(number, context.getCurrentKey(), next);
    }

    @Override
    public void close() throws IOException {
        if (journal != null) {
            journal.close();
        }
    }
}
