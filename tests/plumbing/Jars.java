import java.io.*;
import java.nio.file.*;
import java.util.*;
import java.util.jar.*;
import java.util.zip.*;

/** Java's own writer and reader of jars: `write DIRECTORY` and `read JAR...`. */
public final class Jars {
    public static void main(String[] args) throws IOException {
        if (args[0].equals("write")) {
            write(Path.of(args[1], "streamed.jar"), 3);
            write(Path.of(args[1], "zip64.jar"), 66_000);
            return;
        }
        PrintStream out = new PrintStream(System.out, true, "UTF-8");
        for (String path : Arrays.copyOfRange(args, 1, args.length)) {
            out.println(read(path));
        }
    }

    /** As sbt writes them: deflated, with data descriptors, and with a manifest that wraps at 72 bytes. */
    private static void write(Path path, int entries) throws IOException {
        Manifest manifest = new Manifest();
        manifest.getMainAttributes().putValue("Manifest-Version", "1.0");
        manifest.getMainAttributes().putValue("Main-Class", "com.example." + "\u6ce8\u6587.".repeat(20) + "Job");
        try (JarOutputStream jar = new JarOutputStream(new BufferedOutputStream(Files.newOutputStream(path)), manifest)) {
            for (int i = 0; i < entries; i++) {
                jar.putNextEntry(new ZipEntry("C" + i + ".class"));
                jar.write(i);
            }
        }
    }

    /** The class that Flink would run, the number of entries, and the size of each jar under lib/. */
    private static String read(String path) {
        try (JarFile jar = new JarFile(path, false)) {
            Attributes main = jar.getManifest() == null ? new Attributes() : jar.getManifest().getMainAttributes();
            String name = Objects.requireNonNullElse(
                    main.getValue("program-class"), Objects.requireNonNullElse(main.getValue("Main-Class"), ""));
            List<Integer> libraries = new ArrayList<>();
            for (JarEntry entry : Collections.list(jar.entries())) {
                if (entry.getName().matches("lib/.*\\.jar")) {
                    libraries.add(jar.getInputStream(entry).readAllBytes().length);
                }
            }
            return name.trim() + "\t" + jar.size() + "\t" + libraries;
        } catch (IOException error) {
            return "refused\t" + error;
        }
    }
}
