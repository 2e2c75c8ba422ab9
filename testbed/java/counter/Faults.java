package counter;

import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;

/** Passes records on, or fails as told. It has no state. */
final class Faults extends RichMapFunction<Long, Long> implements CheckpointedFunction, CheckpointListener {
    private static final long serialVersionUID = 1L;

    private final Triggers triggers;
    private final long lifetimeMillis;
    private transient long openedAt;

    Faults(Triggers triggers, long lifetimeMillis) {
        this.triggers = triggers;
        this.lifetimeMillis = lifetimeMillis;
    }

    @Override
    public void initializeState(FunctionInitializationContext context) {}

    @Override
    public void open(OpenContext context) throws Exception {
        triggers.waitWhile("HoldOpen");
        openedAt = System.currentTimeMillis();
    }

    @Override
    public Long map(Long number) throws Exception {
        triggers.throwIf("Crash", "crashed on purpose");
        if (System.currentTimeMillis() - openedAt >= lifetimeMillis) {
            throw new IllegalStateException("crashed on purpose");
        }
        return number;
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) throws Exception {
        triggers.waitWhile("HoldSnapshot");
        triggers.throwIf("FailSnapshot", "the snapshot failed on purpose");
    }

    @Override
    public void notifyCheckpointComplete(long checkpoint) throws Exception {
        triggers.throwIf("FailCommit", "the commit failed on purpose");
    }
}
