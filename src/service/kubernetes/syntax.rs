//! Kubernetes' names, labels and quantities. An error says what is wrong with the text.

/// The operator's limit, which leaves room for the suffixes of what Flink creates.
pub const LONGEST_NAME: usize = 45;

type Checked<T = ()> = Result<T, String>;

fn word(text: &str, longest: usize, inside: &str, is_letter: fn(char) -> bool) -> Checked {
    let is_plain = |c: char| is_letter(c) || c.is_ascii_digit();
    if let Some(other) = text.chars().find(|c| !is_plain(*c) && !inside.contains(*c)) {
        Err(format!("it holds {other:?}"))
    } else if text.len() > longest {
        Err(format!("it has {} characters, and the limit is {longest}", text.len()))
    } else if !text.starts_with(is_plain) || !text.ends_with(is_plain) {
        Err("it does not start and end with a letter or a digit".to_owned())
    } else {
        Ok(())
    }
}

pub fn namespace(text: &str) -> Checked {
    word(text, 63, "-", |c| c.is_ascii_lowercase())
}

/// The name of a Secret, a service account, a class and most other objects.
pub fn object_name(text: &str) -> Checked {
    word(text, 253, "-.", |c| c.is_ascii_lowercase())?;
    text.split('.').try_for_each(|part| word(part, 253, "-", |c| c.is_ascii_lowercase()))
}

pub fn deployment_name(text: &str) -> Checked {
    word(text, LONGEST_NAME, "-", |c| c.is_ascii_lowercase())?;
    if text.starts_with(|c: char| c.is_ascii_digit()) { Err("it starts with a digit".to_owned()) } else { Ok(()) }
}

pub fn label_value(text: &str) -> Checked {
    if text.is_empty() { Ok(()) } else { word(text, 63, "-_.", |c| c.is_ascii_alphabetic()) }
}

/// The key of a label or an annotation.
pub fn key(text: &str) -> Checked {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.map(object_name).transpose()?;
    word(name, 63, "-_.", |c| c.is_ascii_alphabetic())
}

/// The name of an environment variable, or a key in a Secret.
pub fn variable(text: &str) -> Checked {
    match text.chars().find(|c| !c.is_ascii_alphanumeric() && !"-_.".contains(*c)) {
        Some(other) => Err(format!("it holds {other:?}")),
        None if text.is_empty() => Err("it is empty".to_owned()),
        None => Ok(()),
    }
}

fn amount(text: &str) -> Checked<(f64, &str)> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let number = number.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.);
    Ok((number.ok_or("it does not start with a number above 0")?, unit.trim()))
}

/// The operator takes a number of cores, not a quantity.
pub fn cores(text: &str) -> Checked<f64> {
    let cores = match amount(text)? {
        (cores, "") => cores,
        (thousandths, "m") => thousandths / 1000.,
        (_, unit) => return Err(format!("{unit:?} is not a unit of CPU")),
    };
    if cores < 0.001 { Err("it is less than `1m`".to_owned()) } else { Ok(cores) }
}

/// A size in whole mebibytes, rounded up.
pub fn mebibytes(text: &str) -> Checked<u64> {
    let (number, unit) = amount(text)?;
    let bytes = match unit {
        "" => 1.,
        "k" => 1e3,
        "M" => 1e6,
        "G" => 1e9,
        "T" => 1e12,
        "Ki" => 2f64.powi(10),
        "Mi" => 2f64.powi(20),
        "Gi" => 2f64.powi(30),
        "Ti" => 2f64.powi(40),
        "m" => return Err("`m` means mebibytes to Flink and thousandths to Kubernetes. Write `Mi`".to_owned()),
        _ => return Err(format!("{unit:?} is not one of `Mi`, `Gi`, `Ti`, `M`, `G` and `T`")),
    };
    match number * bytes / 2f64.powi(20) {
        ..1. => Err("it is less than `1Mi`".to_owned()),
        size if size > 2f64.powi(30) => Err("it is more than `1024Ti`".to_owned()),
        size => Ok(size.ceil() as u64),
    }
}

/// The operator's spelling of a Flink version: `v1_20` for `1.20`, `1.20.1` or `v1_20`.
pub fn flink_version(text: &str) -> Checked<String> {
    let numbers = text.trim().trim_start_matches(['v', 'V']).split(['.', '_']).map(|number| number.parse::<u32>().ok());
    match numbers.collect::<Option<Vec<_>>>().as_deref() {
        Some([1, 2]) => Err("it is 1.2. Put \"1.20\" in quotes, as a number loses its last zero".to_owned()),
        Some(&[major, minor] | &[major, minor, _]) if (major, minor) >= (1, 20) => Ok(format!("v{major}_{minor}")),
        Some([_, _] | [_, _, _]) => Err("it is older".to_owned()),
        _ => Err("it is not a version, in quotes".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_quantities_as_kubernetes_does() {
        assert_eq!(["500m", " 0.5 ", ".5", "2"].map(|cpu| cores(cpu).unwrap()), [0.5, 0.5, 0.5, 2.]);
        assert_eq!(["2Gi", "1.5 Gi", "2048Mi", "2G"].map(|size| mebibytes(size).unwrap()), [2048, 1536, 2048, 1908]);
        for wrong in ["", "0", "-1", "1.2.3", "1,5", "two", "1e999", "2Gi", "0.1m", "２"] {
            assert!(cores(wrong).is_err(), "{wrong}");
        }
        for wrong in ["", "2048m", "2GB", "2g", "2048", "Gi", "9999Ti"] {
            assert!(mebibytes(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn tells_names_that_the_cluster_would_refuse() {
        assert_eq!(deployment_name(&"a".repeat(45)), Ok(()));
        for wrong in ["", "Orders", "1st", "orders-", "a.b", "a/b", "заказы", &"a".repeat(46)] {
            assert!(deployment_name(wrong).is_err(), "{wrong}");
        }
        assert_eq!([key("app.kubernetes.io/part-of"), key("Team_1"), label_value("")], [Ok(()), Ok(()), Ok(())]);
        for wrong in ["", "/a", "a/", "a/b/c", "A.b/c", "a..b/c", "two words"] {
            assert!(key(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn spells_flink_versions_for_the_operator() {
        for written in ["1.20", " 1.20.3\n", "v1_20"] {
            assert_eq!(flink_version(written).unwrap(), "v1_20");
        }
        for wrong in ["1.19", "1.2", "2", "latest", ""] {
            assert!(flink_version(wrong).is_err(), "{wrong}");
        }
    }
}
