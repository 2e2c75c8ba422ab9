//! Reduces Java stack traces to what an engineer on call needs.

use crate::secrets;

const MOST_LINES: usize = 4;
const LONGEST_LINE: usize = 600;
/// Frames of these packages say nothing about the user's code.
const PLATFORM: [&str; 6] = ["org.apache.flink.", "org.apache.pekko.", "java.", "jdk.", "scala.", "sun."];

/// The innermost cause, where the user's code threw it, and the cause around it if that says something else.
pub fn root_cause(trace: &str) -> String {
    let trace = secrets::scrub(trace);
    let trace = trace.rsplit("<Exception on server side:\n").next().unwrap_or_default();
    let mut causes = trace.rsplit("\nCaused by: ");
    let root = causes.next().unwrap_or_default();
    let mut lines = message(root);
    let frames = root.lines().filter_map(|line| line.strip_prefix("\tat "));
    let mut own_frames = frames.filter(|frame| !PLATFORM.iter().any(|package| frame.starts_with(package)));
    lines.extend(own_frames.next().map(|frame| shorten(&format!("at {frame}"))));

    let outer = causes.next().map(message).and_then(|lines| lines.into_iter().next());
    let repeats = |outer: &String| {
        lines.first().is_some_and(|root| outer.contains(root.split_once(": ").map_or(root.as_str(), |(_, text)| text)))
    };
    lines.extend(
        outer.filter(|outer| outer.contains(": ") && !repeats(outer)).map(|outer| format!("which caused {outer}")),
    );
    lines.join("\n")
}

fn message(cause: &str) -> Vec<String> {
    let lines = cause.lines().take_while(|line| !line.starts_with("\tat ") && !line.starts_with("\t... "));
    let lines = lines.map(str::trim).filter(|line| !line.is_empty() && *line != "End of exception on server side>");
    lines.take(MOST_LINES).map(without_echo).map(shorten).collect()
}

/// An exception that Flink has sent between processes repeats its class at the start of its message.
fn without_echo(line: &str) -> &str {
    match line.split_once(": ") {
        Some((class, rest)) if rest.split(": ").next() == Some(class) => without_echo(rest),
        _ => line,
    }
}

fn shorten(line: &str) -> String {
    let line = line.replace(char::is_control, " ");
    match line.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_innermost_cause_and_the_users_frame() {
        let trace = "org.apache.flink.RestHandlerException: Could not execute application.\n\tat org.apache.flink.A.b(A.java:1)\n\
                     Caused by: org.apache.flink.ProgramInvocationException: The main method caused an error: no topic\n\
                     \tat org.apache.flink.B.c(B.java:2)\n\t... 3 more\n\
                     Caused by: java.lang.IllegalStateException: no topic\n\tat java.base/java.util.Map.get(Map.java:3)\n\
                     \tat com.example.Orders.main(Orders.java:41)\n\t... 9 more\n";
        assert_eq!(
            root_cause(trace),
            "java.lang.IllegalStateException: no topic\nat com.example.Orders.main(Orders.java:41)"
        );
    }

    #[test]
    fn adds_the_outer_cause_when_the_inner_one_lacks_context() {
        let trace = "a.Top\nCaused by: a.RestoreException: cannot restore Counter\n\tat java.X.y(X)\nCaused by: java.io.EOFException\n";
        assert_eq!(root_cause(trace), "java.io.EOFException\nwhich caused a.RestoreException: cannot restore Counter");
    }

    #[test]
    fn names_a_class_once() {
        assert_eq!(root_cause("a.Broken: a.Broken: a.Other: no disk"), "a.Broken: a.Other: no disk");
    }

    #[test]
    fn hides_a_secret_that_shortening_would_have_cut_in_half() {
        secrets::remember("marker-5f1d-secret");
        let cause = root_cause(&format!("{}marker-5f1d-secret", "x".repeat(LONGEST_LINE - 11)));
        assert!(!cause.contains("marker"), "{cause}");
    }
}
