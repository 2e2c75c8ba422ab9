//! Reads a jar's entry point from its manifest, as Java and Flink do.

/// The class that Flink runs by default: `program-class`, or else `Main-Class`.
pub(super) fn main_class(manifest: &[u8]) -> Option<String> {
    let (mut program_class, mut main_class) = (None, None);
    for header in main_section(manifest) {
        // Decoded only now, because a line may be wrapped in the middle of a character.
        let header = String::from_utf8_lossy(&header);
        match header.split_once(": ") {
            Some((name, value)) if name.eq_ignore_ascii_case("program-class") => program_class = Some(value.to_owned()),
            Some((name, value)) if name.eq_ignore_ascii_case("main-class") => main_class = Some(value.to_owned()),
            _ => {}
        }
    }
    program_class.or(main_class).map(|class| class.trim().to_owned()).filter(|class| !class.is_empty())
}

/// The headers before the first blank line, each joined with its continuation lines.
fn main_section(mut rest: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    std::iter::from_fn(move || {
        let mut header = take_line(&mut rest).filter(|line| !line.is_empty())?.to_vec();
        while let Some(continued) = rest.strip_prefix(b" ") {
            rest = continued;
            header.extend(take_line(&mut rest)?);
        }
        Some(header)
    })
}

/// Java ignores a last line that has no line break, so Flink would not see it either.
fn take_line<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (line, ending) = rest.split_at(rest.iter().position(|byte| matches!(byte, b'\r' | b'\n'))?);
    *rest = ending.strip_prefix(b"\r\n").unwrap_or(&ending[1..]);
    Some(line)
}
