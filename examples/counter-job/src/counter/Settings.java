package counter;

import java.io.Serializable;
import java.util.List;
import java.util.Optional;

/** The command line: {@code --output FILE [--rate RECORDS_PER_SECOND]}. Other arguments are only echoed. */
final class Settings implements Serializable {
    private static final long serialVersionUID = 1L;

    /** The jar's {@code Implementation-Version}. */
    final String build = String.valueOf(Settings.class.getPackage().getImplementationVersion());

    final String[] arguments;
    final String output;
    final double rate;

    Settings(String[] arguments) {
        this.arguments = arguments;
        output = option("--output").orElseThrow(() -> new IllegalArgumentException("--output FILE is required"));
        rate = option("--rate").map(Double::parseDouble).orElse(20.0);
    }

    private Optional<String> option(String name) {
        int value = List.of(arguments).indexOf(name) + 1;
        return value > 0 && value < arguments.length ? Optional.of(arguments[value]) : Optional.empty();
    }
}
