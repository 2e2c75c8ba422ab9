//! Just enough to write configurations that a test changes step by step.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Map, Value};

/// An expression that yields exactly this value. JSON is one, but for templates in strings.
pub fn literal(value: impl Into<Value>) -> String {
    value.into().to_string().replace("${", "$${").replace("%{", "%%{")
}

pub fn moved_block(from: &str, to: &str) -> String {
    format!("moved {{\n  from = {from}\n  to = {to}\n}}\n")
}

/// The body of a block. It displays with its braces.
#[derive(Clone, Debug, Default)]
pub struct Block {
    attributes: BTreeMap<String, String>,
    blocks: BTreeMap<String, Block>,
}

impl Block {
    /// Sets an attribute to a value. Use `serde_json::json!` for objects and paths.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> &mut Self {
        self.set_expression(name, &literal(value))
    }

    /// Sets an attribute to HCL, such as a reference.
    pub fn set_expression(&mut self, name: &str, expression: &str) -> &mut Self {
        self.attributes.insert(name.to_owned(), expression.to_owned());
        self
    }

    /// The attributes that are values, and not references or other expressions.
    pub fn values(&self) -> Map<String, Value> {
        let value = |(name, text): (&String, &String)| Some((name.clone(), serde_json::from_str(text).ok()?));
        self.attributes.iter().filter_map(value).collect()
    }

    /// Removes an attribute or a nested block.
    pub fn remove(&mut self, name: &str) -> &mut Self {
        self.attributes.remove(name);
        self.blocks.remove(name);
        self
    }

    /// The nested block of this name, such as `lifecycle` or `timeouts`, added if it is not there.
    pub fn block(&mut self, name: &str) -> &mut Self {
        self.blocks.entry(name.to_owned()).or_default()
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{{")?;
        for (name, expression) in &self.attributes {
            writeln!(f, "  {name} = {expression}")?;
        }
        for (name, block) in &self.blocks {
            writeln!(f, "  {name} {}", block.to_string().replace('\n', "\n  "))?;
        }
        write!(f, "}}")
    }
}
