//! The "Schema" section of a page.

use std::collections::BTreeMap;

use super::schema::{Attribute, Block, Shape, Type};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Required,
    Optional,
    ReadOnly,
}

impl Group {
    fn title(self) -> &'static str {
        match self {
            Self::Required => "Required",
            Self::Optional => "Optional",
            Self::ReadOnly => "Read-Only",
        }
    }
}

/// An attribute, a block or a field of an object: a page lists them all alike.
struct Entry<'a> {
    name: &'a str,
    group: Group,
    kind: String,
    description: &'a str,
    children: Vec<Entry<'a>>,
}

pub fn section(block: &Block) -> String {
    format!("## Schema\n{}", render(&entries(block), &[]))
}

fn entries(block: &Block) -> Vec<Entry<'_>> {
    let attributes = block.attributes.iter().map(|(name, attribute)| attribute_entry(name, attribute));
    let blocks = block.block_types.iter().map(|(name, nested)| Entry {
        name,
        group: Group::Optional,
        kind: "Block".to_owned(),
        description: &nested.block.description,
        children: entries(&nested.block),
    });
    attributes.chain(blocks).collect()
}

fn attribute_entry<'a>(name: &'a str, attribute: &'a Attribute) -> Entry<'a> {
    let group = match attribute {
        Attribute { required: true, .. } => Group::Required,
        Attribute { optional: true, .. } => Group::Optional,
        _ => Group::ReadOnly,
    };
    let (mut kind, children) = match &attribute.shape {
        Shape::Type(of) => (type_name(of), fields(of, group)),
        Shape::NestedType(nested) => match nested.nesting_mode.as_str() {
            "single" => ("Object".to_owned(), entries(&nested.block)),
            collection => (format!("{} of Object", capitalized(collection)), entries(&nested.block)),
        },
    };
    if attribute.sensitive {
        kind.push_str(", Sensitive");
    }
    Entry { name, group, kind, description: &attribute.description, children }
}

fn fields(of: &Type, group: Group) -> Vec<Entry<'_>> {
    match of {
        Type::Primitive(_) => Vec::new(),
        Type::Collection(_, element) => fields(element, group),
        Type::Object(_, types) => types
            .iter()
            .map(|(name, of)| Entry { name, group, kind: type_name(of), description: "", children: fields(of, group) })
            .collect(),
    }
}

fn type_name(of: &Type) -> String {
    match of {
        Type::Primitive(name) if name == "bool" => "Boolean".to_owned(),
        Type::Primitive(name) => capitalized(name),
        Type::Collection(collection, element) => format!("{} of {}", capitalized(collection), type_name(element)),
        Type::Object(..) => "Object".to_owned(),
    }
}

fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// Lists `entries` by group, and then the children of each under a heading of their own.
fn render<'a>(entries: &[Entry<'a>], parents: &[&'a str]) -> String {
    let mut groups: BTreeMap<Group, String> = BTreeMap::new();
    let mut nested = String::new();
    for Entry { name, group, kind, description, children } in entries {
        let mut line = format!("- `{name}` ({kind}) {}", description.replace('\n', "\n  ")).trim_end().to_owned();
        if !children.is_empty() {
            let path = [parents, &[name]].concat();
            let anchor = format!("nested--{}", path.join("--"));
            line += &format!(" See [below](#{anchor}).");
            nested += &format!("\n<a id=\"{anchor}\"></a>\n### Nested Schema for `{}`\n", path.join("."));
            nested += &render(children, &path);
        }
        *groups.entry(*group).or_default() += &format!("{line}\n");
    }
    let heading = if parents.is_empty() { "###" } else { "####" };
    groups.iter().map(|(group, lines)| format!("\n{heading} {}\n\n{lines}", group.title())).chain([nested]).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn groups_attributes_and_links_to_nested_ones() {
        let block = json!({
            "attributes": {
                "id": { "type": "string", "computed": true },
                "name": { "type": "string", "required": true, "description": "Shown in Flink." },
                "files": { "type": ["list", ["object", { "ready": "bool" }]], "computed": true },
                "session": { "optional": true, "nested_type": { "nesting_mode": "single", "attributes": {
                    "headers": { "type": ["map", "string"], "optional": true, "sensitive": true },
                } } },
            },
        });
        let expected = r#"## Schema

### Required

- `name` (String) Shown in Flink.

### Optional

- `session` (Object) See [below](#nested--session).

### Read-Only

- `files` (List of Object) See [below](#nested--files).
- `id` (String)

<a id="nested--files"></a>
### Nested Schema for `files`

#### Read-Only

- `ready` (Boolean)

<a id="nested--session"></a>
### Nested Schema for `session`

#### Optional

- `headers` (Map of String, Sensitive)
"#;
        assert_eq!(super::section(&serde_json::from_value(block).unwrap()), expected);
    }
}
