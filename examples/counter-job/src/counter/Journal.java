package counter;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.Closeable;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.URLEncoder;
import org.apache.flink.api.common.JobID;

/**
 * The output: one file that every task of every run appends to.
 *
 * <p>A line is a single write, so the lines stand in the order of events, and two jobs that ran at once are
 * interleaved. Nothing is transactional, so records that are processed twice are there twice.
 */
final class Journal implements Closeable {
    private final OutputStream file;
    private final JobID job;

    Journal(String path, JobID job) throws IOException {
        this.file = new FileOutputStream(path, true);
        this.job = job;
    }

    void started(Settings settings, int parallelism) throws IOException {
        StringBuilder line = new StringBuilder("build=" + encode(settings.build) + " parallelism=" + parallelism);
        for (String argument : settings.arguments) {
            line.append(" argument=").append(encode(argument));
        }
        append(line.toString());
    }

    void counted(long record, long key, long count) throws IOException {
        append("record=" + record + " key=" + key + " count=" + count);
    }

    private void append(String fields) throws IOException {
        file.write(("time=" + System.currentTimeMillis() + " job=" + job + " " + fields + "\n").getBytes(UTF_8));
    }

    private static String encode(String text) {
        return URLEncoder.encode(text, UTF_8);
    }

    @Override
    public void close() throws IOException {
        file.close();
    }
}
