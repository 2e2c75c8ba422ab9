package counter;

import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;

/** Keeps text under the name that {@link Count} keeps a number under, so it cannot restore that state. */
final class CountAsText extends RichMapFunction<Long, Long> {
    private static final long serialVersionUID = 1L;

    private final boolean lazily;

    CountAsText(boolean lazily) {
        this.lazily = lazily;
    }

    @Override
    public void open(OpenContext context) {
        if (!lazily) {
            state();
        }
    }

    @Override
    public Long map(Long number) throws Exception {
        state().update(number.toString());
        return number;
    }

    private ValueState<String> state() {
        return getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.STRING));
    }
}
